PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-browser lint

demo: .venv/.run
	$(BIN)/aucgap demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto

test-browser: .venv/.browser
	$(BIN)/pytest -q -m browser

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.browser: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev,$*]'
	touch $@
