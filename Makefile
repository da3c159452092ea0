PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test lint descriptors

test: $(VENV)/.dev
	$(BIN)/pytest -n auto $(PYTEST_FLAGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

descriptors: $(VENV)/.dev
	for schema in proto/*.proto; do \
	  $(BIN)/python -m grpc_tools.protoc -I proto --descriptor_set_out=$${schema%.proto}.desc $$schema || exit; \
	done

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.dev: $(VENV)/.run
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@
