PYTHON ?= python3
BIN := .venv/bin
MARKS = not slow

# Many containers forbid writing bytecode, which doubles the start-up of each program in the tests.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-oldest lint system-tools

demo: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" kernlens profile -o demo --force -- python examples/infer.py
	$(BIN)/kernlens report demo -o demo.html

test:
	@$(MAKE) --no-print-directory --jobs 2 lint system-tools
	$(BIN)/pytest --numprocesses auto --dist loadfile --quiet -m "$(MARKS)" $(PYTEST_FLAGS)

test-all: MARKS =
test-all: test

# pip can't pick the lowest versions, so each `>=` of the run-time dependencies becomes a pin.
test-oldest: system-tools
	$(PYTHON) -m venv --clear .venv-oldest
	grep -oE '"[a-z][a-z0-9._-]*>=[0-9.]+' pyproject.toml | tr -d '"' | sed 's/>=/==/' > .venv-oldest/pins.txt
	.venv-oldest/bin/python -m pip install --quiet --constraint .venv-oldest/pins.txt --editable '.[test]'
	.venv-oldest/bin/pytest --numprocesses auto --dist loadfile --quiet

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

system-tools:
	@.ci/install-system-tools

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[demo]'
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test]'
	@touch $@ .venv/installed
