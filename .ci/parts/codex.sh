# Codex, for the host tests. Its terminal UI runs in tmux.
version=0.177.3
command -v tmux >/dev/null || { apt-get update -qq && apt-get install -y -qq tmux; }
if ! grep -qs "\"version\": \"$version\"" .tools/codex/node_modules/@openai/codex/package.json; then
  command -v npm >/dev/null || { apt-get update -qq && apt-get install -y -qq npm; }
  mkdir -p .tools/codex
  npm install --prefix .tools/codex --ignore-scripts --no-audit --no-fund "@openai/codex@$version"
fi
