PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Four workers keep two cores busy, since tests wait. tests/conftest.py makes and orders the groups.
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
BENCHMARKS ?= staging preflight sanity stress gateway canary qualification arena voter_simulations judges quantization merging \
  reward variants fleet console lone_deploy refusals idle scaling one_machine adapters

test test-quick test-chaos test-vllm bench: export AWS_EC2_METADATA_DISABLED = true

.PHONY: install demo test test-quick test-chaos test-vllm bench lint constraints

install: .venv/.installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[local]"
	@touch $@

.venv/.developing: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[local,quantize,lm-eval,postgres,work-pool,dev]"
	@touch $@ .venv/.installed

demo: install
	@PATH="$(CURDIR)/$(BIN):$$PATH" examples/demo.sh "$(MODEL)"

test: .venv/.developing
	$(PYTEST)

test-quick: .venv/.developing
	$(PYTEST) -m "not slow and not vllm and not chaos"

test-chaos: .venv/.developing
	$(BIN)/pytest -m chaos

test-vllm: .venv/.developing
	$(BIN)/pytest -m vllm

bench: .venv/.developing
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || failed=1; done; exit $${failed:-0}

lint: .venv/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what .venv holds now. Upgrade there, run the tests, then run this.
constraints:
	{ echo "# The versions that the tests have passed with. Written by: make constraints"; \
	  $(BIN)/python -m pip list --format freeze --exclude corral --exclude pip \
	  | sed 's/+.*//'; } > constraints.txt
