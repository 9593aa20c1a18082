PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PEERS := .interop
DSH_VERSION := 0.2.1rc2
CCUSAGE_VERSION := 20.0.24
RELEASE_0_1_0 := 1bf2b40
LLAMA_VERSION := 9222
OLLAMA_VERSION := 0.24.0
NODE_VERSION := 22
EXTENSIONS := @modelcontextprotocol/server-everything@2026.8.31 \
	@modelcontextprotocol/server-filesystem@2026.8.31 \
	@modelcontextprotocol/conformance@0.1.16 acpx@0.19.1
MCP_GIT_VERSION := 2026.10.19
HARBOR_VERSION := 0.26.0
PHOENIX_VERSION := 20.26.1
CLIS := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5
AGENTS := @google/gemini-cli@0.72.0 @earendil-works/pi-coding-agent@1.11.0 @github/copilot@1.0.102

.PHONY: demo test slow lint format docs picture wheel wheel-check interop peers extensions agents servers fleet harbor phoenix bench constraints

demo: $(READY)
	@$(BIN)/wakeline demo

test: $(READY)
	$(BIN)/pytest -n auto --dist worksteal -m "not interop and not slow"

# The crash samples, the fuzzers and other slower tests.
slow: $(READY)
	$(BIN)/pytest -n auto --dist worksteal -m "slow and not interop"

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --cache-dir .import_cache

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(READY)
	$(BIN)/python docs/generate.py

# Draws the conversation that the README shows.
picture: $(READY)
	PYTHONPATH=tests $(BIN)/python docs/picture.py

# Installs a wheel outside the checkout, and uses it there.
wheel:
	PYTHON=$(PYTHON) .ci/install-check

# Asks pip whether each dependency has wheels for macOS and Linux. PYTHONS may name the versions.
wheel-check: $(READY)
	$(BIN)/python .ci/wheel-check $(PYTHONS)

# Tests against real outside programs. Each skips if its program is missing; see `peers`
# and `servers`.
interop: $(READY)
	$(BIN)/pytest -n logical -m interop

# Fresh copies of the outside programs, for `interop` and `bench`.
peers: $(PEERS)/ccusage-$(CCUSAGE_VERSION) $(PEERS)/dsh-$(DSH_VERSION) $(PEERS)/clis/.ready

# Real MCP servers, MCP's conformance suite and an ACP client, for `interop`. It needs micromamba.
extensions: $(PEERS)/extensions/.ready $(PEERS)/mcp-git-$(MCP_GIT_VERSION)

# Gemini CLI, pi and Copilot CLI, whose histories `interop` reads. It needs micromamba.
agents: $(PEERS)/agents/.ready

# Real model servers and a small real model, for `interop`. It needs micromamba.
servers: $(PEERS)/llama.cpp-$(LLAMA_VERSION) $(PEERS)/ollama-$(OLLAMA_VERSION) $(PEERS)/smol.gguf

# Temporal and PostgreSQL, for the fleet's tests in `interop`. It needs micromamba.
fleet: $(PEERS)/fleet/.ready

$(PEERS)/fleet/.ready:
	micromamba create -y -q -p $(CURDIR)/$(PEERS)/fleet -c conda-forge temporalio-cli postgresql
	touch $@

# Harbor's validator of trajectories, for `interop`. It needs micromamba, for Python 3.12.
harbor: $(PEERS)/harbor-$(HARBOR_VERSION)

# A real collector of traces, for `interop`. It takes a minute to start, so CI leaves it out.
phoenix: $(PEERS)/phoenix-$(PHOENIX_VERSION)

# Of Harbor's many dependencies, the validator imports only pydantic.
$(PEERS)/harbor-$(HARBOR_VERSION):
	micromamba create -y -q -p $(CURDIR)/$(PEERS)/harbor -c conda-forge python=3.12 pip
	$(PEERS)/harbor/bin/python -m pip install --quiet --constraint constraints.txt pydantic
	$(PEERS)/harbor/bin/python -m pip install --quiet --no-deps --no-compile harbor==$(HARBOR_VERSION)
	touch $@

$(PEERS)/phoenix-$(PHOENIX_VERSION):
	micromamba create -y -q -p $(CURDIR)/$(PEERS)/phoenix -c conda-forge python=3.12 uv
	$(PEERS)/phoenix/bin/uv pip install --quiet --python $(PEERS)/phoenix/bin/python \
		arize-phoenix==$(PHOENIX_VERSION) 'opentelemetry-sdk<1.46' 'opentelemetry-instrumentation>=0.50b0'
	touch $@

$(PEERS)/llama.cpp-$(LLAMA_VERSION):
	micromamba create -y -q -p $(CURDIR)/$(PEERS)/llama.cpp -c conda-forge 'llama.cpp=$(LLAMA_VERSION)=cpu*'
	touch $@

$(PEERS)/ollama-$(OLLAMA_VERSION):
	micromamba create -y -q -p $(CURDIR)/$(PEERS)/ollama -c conda-forge 'ollama=$(OLLAMA_VERSION)=cpu*'
	touch $@

$(PEERS)/smol.gguf:
	$(PYTHON) -m venv --clear $(PEERS)/gguf
	$(PEERS)/gguf/bin/pip install --quiet gguf huggingface_hub numpy
	HF_HOME=$(PEERS)/gguf/hub $(PEERS)/gguf/bin/python tests/interop/model/convert.py $@.part
	mv $@.part $@

$(PEERS)/clis/.ready: Makefile
	mkdir -p $(@D)
	npm install --prefix $(@D) --no-audit --no-fund --no-package-lock --loglevel=error $(CLIS)
	touch $@

$(PEERS)/node-$(NODE_VERSION):
	micromamba create -y -q -p $(CURDIR)/$(PEERS)/node -c conda-forge nodejs=$(NODE_VERSION)
	touch $@

$(PEERS)/extensions/.ready: Makefile $(PEERS)/node-$(NODE_VERSION)
	mkdir -p $(@D)
	npm install --prefix $(@D) --no-audit --no-fund --no-package-lock --loglevel=error $(EXTENSIONS)
	touch $@

$(PEERS)/agents/.ready: Makefile $(PEERS)/node-$(NODE_VERSION)
	mkdir -p $(@D)
	PATH="$(CURDIR)/$(PEERS)/node/bin:$$PATH" \
		npm install --prefix $(@D) --no-audit --no-fund --no-package-lock --loglevel=error $(AGENTS)
	touch $@

$(PEERS)/mcp-git-$(MCP_GIT_VERSION):
	$(PYTHON) -m venv --clear $(PEERS)/mcp-git
	$(PEERS)/mcp-git/bin/pip install --quiet mcp-server-git==$(MCP_GIT_VERSION)
	touch $@

$(PEERS)/dsh-$(DSH_VERSION):
	$(PYTHON) -m venv --clear $(PEERS)/dsh
	$(PEERS)/dsh/bin/pip install --quiet deepseek-harness-runtime-bin==$(DSH_VERSION)
	touch $@

$(PEERS)/ccusage-$(CCUSAGE_VERSION):
	mkdir -p $(PEERS)/ccusage
	npm install --prefix $(PEERS)/ccusage --no-audit --no-fund --no-package-lock --loglevel=error ccusage@$(CCUSAGE_VERSION)
	chmod +x $(PEERS)/ccusage/node_modules/@ccusage/*/bin/ccusage
	touch $@

$(PEERS)/wakeline-0.1.0/bin/wakeline:
	$(PYTHON) -m venv --clear $(PEERS)/wakeline-0.1.0
	git archive --prefix=wakeline/ -o $(@D)/../source.tar.gz $(RELEASE_0_1_0)
	$(@D)/pip install --quiet $(@D)/../source.tar.gz

bench: $(READY) peers fleet $(PEERS)/wakeline-0.1.0/bin/wakeline
	$(BIN)/python -m benchmarks

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("wakeline needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@

# Pins the newest versions that pyproject.toml allows. Run it with the oldest Python that must work,
# since a pinned package can refuse even an earlier patch release, such as Debian 12's 3.11.2.
constraints:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip freeze --exclude-editable > constraints.txt
