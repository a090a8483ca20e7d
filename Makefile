PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed-demo
	$(BIN)/trl-vlm-halluc demo

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The stem names the extra to install.
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[$*]'
	touch $@
