# VS Code (as code-server), a browser to show it in, and the packaged extension.
version=4.114.0
prefix=$PWD/.tools/vscode

if ! compgen -G "$prefix/conda-meta/code-server-$version-*.json" >/dev/null; then
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "code-server=$version"
fi

missing=()
command -v chromium-headless-shell >/dev/null || missing+=(chromium-headless-shell)
for fonts in fonts-dejavu-core fonts-wqy-microhei fonts-noto-color-emoji; do
  dpkg-query --status "$fonts" >/dev/null 2>&1 || missing+=("$fonts")
done
if [ ${#missing[@]} -gt 0 ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
fi

cd editors/vscode
if ! cmp -s package-lock.json node_modules/.installed; then
  npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
  cp package-lock.json node_modules/.installed
fi
npm run --silent package
