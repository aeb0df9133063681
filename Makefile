PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/installed-product
	mkdir -p build
	$(BIN)/python -m macloom.examples build/example.tflite
	$(BIN)/macloom compile build/example.tflite -o build/example_npu.tflite
	$(BIN)/macloom verify build/example.tflite build/example_npu.tflite

test: $(VENV)/installed-tools
	$(BIN)/pytest -n auto --dist worksteal

lint: $(VENV)/installed-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-tools
	$(BIN)/python -m benches

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

# The oracles have wheels for only some platforms. Without them, the tests that need them skip and say so.
$(VENV)/installed-tools: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev,oracles]' || $(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
