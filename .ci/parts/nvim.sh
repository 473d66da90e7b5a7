# Neovim and the Lua linters, for tests/editors. The tests run Neovim in tmux.
packages="nvim=0.12.2 stylua=2.5.2 selene=0.29.0"
folder=.tools/nvim
command -v tmux >/dev/null || { apt-get update -qq && apt-get install -y -qq tmux; }
if [ "$(cat $folder/version 2>/dev/null)" != "$packages" ]; then
  rm -rf $folder
  micromamba create --yes --quiet --prefix "$PWD/$folder" --channel conda-forge $packages
  echo "$packages" >$folder/version
fi
