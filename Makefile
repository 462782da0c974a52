PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint docs kinds bench

demo: .venv/installed
	$(BIN)/setpoint demo

test: .venv/installed
	$(BIN)/pytest -q -n 3 --dist loadfile -m "not slow"

test-slow: .venv/installed
	$(BIN)/pytest -q -n 3 -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.[docs]'
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict
	@echo "The manual is at file://$(CURDIR)/site/index.html"

kinds: .venv/installed
	$(BIN)/python tools/generate_kinds.py

bench: .venv/installed
	$(BIN)/pip install -q -c constraints.txt -e '.[bench]'
	$(BIN)/python -m compileall -q src benchmarks
	$(BIN)/python -m benchmarks.pods
	$(BIN)/python -m benchmarks.widgets

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "setpoint needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -q src
	@touch $@
