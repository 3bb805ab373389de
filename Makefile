PYTHON ?= python3
BIN := .venv/bin

SERVERS := $(wildcard .ci/servers/*)

.PHONY: demo test lint messages reference servers $(SERVERS)

demo: .venv/installed
	@$(BIN)/reachgate demo

test: .venv/installed-dev
	@$(BIN)/python -m compileall -q src  # Tests start many processes; each would compile it anew.
	$(BIN)/pytest -q -n auto --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Brings the catalog up to date with the messages in the source.
messages: .venv/installed-dev
	$(BIN)/python -m babel.messages.frontend -q extract -F pyproject.toml -k phrase --no-location \
		-o .venv/messages.pot src/reachgate
	$(BIN)/pybabel -q update -i .venv/messages.pot -l zh_Hans --no-wrap --ignore-obsolete \
		--no-fuzzy-matching --ignore-pot-creation-date -o src/reachgate/base/locales/zh_Hans.po

# Writes the tables of commands, settings and routes in docs/.
reference: .venv/installed-dev
	$(BIN)/python scripts/reference.py

# The real servers that tests start. It needs apt, npm and micromamba.
servers: $(SERVERS)

$(SERVERS):
	$@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@ .venv/installed
