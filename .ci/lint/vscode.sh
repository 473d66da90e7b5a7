# tsc, ESLint and Prettier on the extension. Needs `.ci/install vscode`.
npm --prefix editors/vscode run --silent lint
