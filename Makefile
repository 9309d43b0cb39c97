PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-faults soak lint benchmarks

demo: .venv/.base
	$(BIN)/sweep demo

test: .venv/.test
	$(BIN)/pytest -q -n 2 -m "not faults and not soak"

# These mostly wait for Slurm, so more run at once than there are cores.
test-faults: .venv/.test
	$(BIN)/pytest -v -n 3 -m faults

soak: .venv/.test
	$(BIN)/pytest -v -n 3 -m soak

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/.benchmarks
	$(BIN)/python -m benchmarks $(NAMES)

.venv/.base: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.test: .venv/.base
	$(BIN)/pip install --quiet -e ".[mpi,torch,test,lint]"
	touch $@

.venv/.benchmarks: .venv/.test
	$(BIN)/pip install --quiet -e ".[benchmarks]"
	touch $@
