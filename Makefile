PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: setup run test test-slow test-postgres test-all soak lint bench

setup: .venv/.ready

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,openai,anthropic]'
	touch $@

run: setup
	$(BIN)/threadfold serve $(ARGS)

test: setup
	$(PYTEST) -m 'not slow and not soak' $(ARGS)

test-slow: setup
	$(PYTEST) -m 'slow and not soak' $(ARGS)

test-postgres: setup
	$(BIN)/python -m tests.support.postgres $(PYTEST) -m 'postgres and not soak' $(ARGS)

test-all: test test-slow test-postgres

soak: setup
	$(BIN)/pytest -m soak $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)
