PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-system test-converter lint

demo: $(VENV)/.installed
	$(BIN)/wearlet demo --train

test: $(VENV)/.installed
	$(BIN)/pytest

test-system: $(VENV)/.installed
	$(BIN)/pytest -m system

# The TFLite converter holds LiteRT at an older release, so it gets an environment of its own.
test-converter:
	$(PYTHON) -m venv build/converter
	build/converter/bin/pip install --quiet --editable ".[dev,convert]"
	build/converter/bin/pytest -m converter

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
