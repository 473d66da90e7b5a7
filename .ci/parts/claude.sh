# Claude Code, for tests/hosts. Its install script only links the native program, so we do that.
version=2.1.318
folder=.tools/claude
command -v tmux >/dev/null || { apt-get update -qq && apt-get install -y -qq tmux; }
command -v npm >/dev/null || { apt-get update -qq && apt-get install -y -qq npm; }
if [ "$(cat $folder/version 2>/dev/null)" != $version ]; then
  rm -rf $folder
  npm install --prefix $folder --ignore-scripts --no-audit --no-fund --loglevel=error \
    @anthropic-ai/claude-code@$version
  platform=$(node -p 'process.platform + "-" + process.arch')
  ln -s "node_modules/@anthropic-ai/claude-code-$platform/claude" $folder/claude
  test -x $folder/claude
  echo $version >$folder/version
fi
