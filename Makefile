PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/aucwatch demo

# More workers than a small machine has cores, since many tests mostly wait for a server. Files keep their order, so that
# the slow ones do not come last.
test: .venv/.installed
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed
	$(BIN)/python -m tests.benchmarks $(ARGS)

.venv/.installed: pyproject.toml constraints.txt $(wildcard */*/*/*.pyx */*/*/*.pxi)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[dev]"
	touch $@
