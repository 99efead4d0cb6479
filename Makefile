PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-system test-full-disk test-converter lint

demo: $(VENV)/.installed-train
	$(BIN)/wearlet demo --train

# Many tests wait for a simulated sensor in real time, so there are more workers than cores.
# Idle BLAS threads would spin on the cores that those workers need.
test: $(VENV)/.installed-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

test-system: $(VENV)/.installed-dev
	$(BIN)/pytest -m system

# In a namespace of its own, any user may mount a file system that is small enough to fill.
test-full-disk: $(VENV)/.installed-dev
	unshare --map-root-user --mount $(BIN)/pytest -m full_disk

# The TFLite converter holds LiteRT at an older release, so it gets an environment of its own.
test-converter:
	$(PYTHON) -m venv build/converter
	build/converter/bin/pip install --quiet --editable ".[dev,convert]"
	build/converter/bin/pytest -m converter

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Installs the extra that the file's name ends in.
$(VENV)/.installed-%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
