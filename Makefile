PYTHON ?= python3
BIN := .venv/bin

.PHONY: test reports lint bench coverage

test: .venv/test
	$(BIN)/pytest -n auto

reports: .venv/test
	$(BIN)/python reports/build.py

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/test .venv/bench
	$(BIN)/python -m benchmarks $(ARGS)

coverage: .venv/test
	$(BIN)/python -m simulations $(ARGS)

# Each marker file stands for one dependency group of pyproject.toml.
.venv/test .venv/lint .venv/bench: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -e ".[sklearn,dask]" --group $(@F)
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv
