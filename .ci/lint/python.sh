# Needs the .venv that the README's test command makes.
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy --strict server
.venv/bin/lint-imports
