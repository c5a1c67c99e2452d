PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench lock

install: .venv/installed

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: requirements.lock pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --require-hashes -r requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@

demo: install
	$(BIN)/plantline demo

test: install
	scripts/install-servers
	$(BIN)/pytest -n 2 $(ARGS)

lint: install
	! grep -n '://' requirements.lock
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	scripts/install-servers
	benchmarks/install-peers
	$(BIN)/python -m benchmarks $(ARGS)

# Hashes and no addresses, so that the lock works behind any package mirror.
lock: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --group dev --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate --quiet -o requirements.lock
