PYTHON ?= python3
BIN := .venv/bin
SEED ?= 1
PARALLEL := -n 5 --dist loadfile --no-loadscope-reorder

.PHONY: demo test coverage lint chaos bench lock setup redis

demo: setup
	$(BIN)/orchestrator run examples/payments/batch.json --with examples/payments --include workers

test: setup
	$(BIN)/pytest -q $(PARALLEL)

coverage: setup
	rm -rf .data/coverage
	$(BIN)/coverage run -m pytest -q -p tests.support.saving_coverage $(or $(ARGS),$(PARALLEL))
	$(BIN)/coverage combine -q
	$(BIN)/coverage report

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	luacheck orchestrator/store/lua

chaos: setup
	$(BIN)/python -m tests.chaos --seed $(SEED) $(ARGS)

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

lock: .venv/installed
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements.lock

# Compiled here, or under PYTHONDONTWRITEBYTECODE every process would do it again.
setup: .venv/installed redis
	@$(BIN)/python -m compileall -q orchestrator workers tests/support

.venv/installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed; set PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	@touch $@

redis:
	@scripts/install-redis
