PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable
# Python writes no bytecode itself under PYTHONDONTWRITEBYTECODE, and pip compiles on one core.
# Some libraries ship files that do not compile, so failures among them are ignored.
COMPILE := $(BIN)/python -m compileall -qq -j 0

.PHONY: demo test check benchmark

demo: .venv/deep-installed
	$(COMPILE) src
	$(BIN)/recsmith demo

# Idle OpenMP threads would spin on the core of the other process.
test: .venv/dev-installed
	$(COMPILE) src
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

check: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev-installed
	$(BIN)/python benchmarks/run.py $(ROWS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/deep-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[deep,rerank,serve]'
	$(COMPILE) .venv/lib || true
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[deep,rerank,serve,index,text,images,sql,postgres,delta,lightning,ray,comet,mlflow,dev]'
	$(COMPILE) .venv/lib || true
	touch $@ .venv/deep-installed
