#!/usr/bin/env bash
# Lints the Neovim plugin. Run it from the repository's root, after `.ci/install nvim`.
set -euo pipefail
tools=$PWD/.tools/nvim/bin
cd editors/nvim
"$tools/stylua" --check .
"$tools/selene" --quiet .
