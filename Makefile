PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-engines lint calibration bench

demo: .venv/.product
	$(BIN)/liftwise demo

# One thread a worker: the workers already fill the cores.
test: .venv/.dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n auto

test-engines: .venv/.engines
	$(BIN)/pytest -q -m engines tests/engines

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@

.venv/.engines: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev,postgres,spark]"
	touch $@
