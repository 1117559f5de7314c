PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Apart, since the frameworks bring pytest plugins that would slow every other test run.
FRAMEWORKS := $(VENV)/frameworks
COMPILE := $(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate

.PHONY: demo test test-container test-frameworks test-agents lint lock peers peer-tools bench compat soak kernels

demo: $(VENV)/.product
	@$(BIN)/pathguard demo

test: $(VENV)/.tools
	$(BIN)/pytest -q -n auto $(ARGS)

test-container: $(VENV)/.tools
	$(BIN)/python tests/support/container.py $(BIN)/pytest -q -n auto tests/sandbox $(ARGS)

test-frameworks: $(FRAMEWORKS)/.installed
	$(FRAMEWORKS)/bin/pytest -q -n auto -p no:benchmark -p no:asyncio --disable-socket --allow-unix-socket tests/frameworks $(ARGS)

test-agents: $(VENV)/.tools peers peers/agents/node_modules/.package-lock.json
	$(BIN)/pytest -q -n auto tests/real_agents $(ARGS)

lint: $(VENV)/.tools $(FRAMEWORKS)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(FRAMEWORKS)/bin/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.tools peers peers/agents/node_modules/.package-lock.json
	@test -d "$(TREE)" || { echo "Name the unpacked Linux source: make bench TREE=DIR" >&2; exit 2; }
	$(BIN)/python benchmarks/everything.py "$(TREE)" $(ARGS)

compat: $(VENV)/.tools
	$(BIN)/python compat/compare.py $(ARGS)

soak: $(VENV)/.tools
	$(BIN)/pip install -q atheris==3.0.0
	for script in races fuzz kills leaks git_suite mutate; do $(BIN)/python soak/$$script.py || exit; done

kernels: $(VENV)/.product
	$(BIN)/python kernels/boot.py $(ARGS)

lock: $(VENV)/.product
	$(BIN)/pip install -q uv
	$(COMPILE) pyproject.toml --extra mcp --group dev -o requirements-dev.txt
	$(COMPILE) pyproject.toml --all-extras --group dev --group frameworks -c requirements-dev.txt -o requirements-frameworks.txt
	$(COMPILE) peers/tools/requirements.in -o peers/tools/requirements.txt

peers: peers/node_modules/.package-lock.json

peers/node_modules/.package-lock.json: peers/package.json peers/package-lock.json
	cd peers && npm ci --ignore-scripts --no-audit --no-fund

peers/agents/node_modules/.package-lock.json: peers/agents/package.json peers/agents/package-lock.json
	cd peers/agents && npm ci --ignore-scripts --no-audit --no-fund

peer-tools: peers/tools/node_modules/.package-lock.json peers/tools/.venv/.installed

peers/tools/node_modules/.package-lock.json: peers/tools/package.json peers/tools/package-lock.json
	cd peers/tools && npm ci --ignore-scripts --no-audit --no-fund

# With the system's Python, since the tests' scratch home hides one that lies in the real home.
peers/tools/.venv/.installed: peers/tools/requirements.txt
	/usr/bin/python3 -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	@touch $@

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.tools: $(VENV)/.product requirements-dev.txt
	$(BIN)/pip install -q -r requirements-dev.txt
	@touch $@

$(FRAMEWORKS)/.installed: pyproject.toml requirements-frameworks.txt
	$(PYTHON) -m venv $(FRAMEWORKS)
	$(FRAMEWORKS)/bin/pip install -q -e . -r requirements-frameworks.txt
	@touch $@
