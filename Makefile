PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint lock peers

demo: $(VENV)/.product
	@$(BIN)/pathguard demo

test: $(VENV)/.tools
	$(BIN)/pytest -q -n auto $(ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock: $(VENV)/.product
	$(BIN)/pip install -q uv
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements-dev.txt

peers: peers/node_modules/.package-lock.json

peers/node_modules/.package-lock.json: peers/package.json peers/package-lock.json
	cd peers && npm ci --ignore-scripts --no-audit --no-fund

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.tools: $(VENV)/.product requirements-dev.txt
	$(BIN)/pip install -q -r requirements-dev.txt
	@touch $@
