PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint results

run: .venv/.installed
	$(BIN)/detox serve --open

# Tiny models gain nothing from a second thread, so the second core gets a second process.
test: .venv/.dev-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

results: .venv/.dev-installed
	$(BIN)/python -m scripts.results

lint: .venv/.dev-installed node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run --silent check

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --silent

.venv/.installed: pyproject.toml requirements.txt requirements-sdk.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("detox needs Python 3.11 or newer: make run PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	nvidia-smi >/dev/null 2>&1 || $(BIN)/pip install torch==2.13.0
	$(BIN)/pip install -e .
	touch $@

.venv/.dev-installed: .venv/.installed
	$(BIN)/pip install -e '.[dev]'
	touch $@
