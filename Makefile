PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint check-install

demo: .venv/installed-demo
	$(BIN)/trl-vlm-halluc demo

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

check-install: .venv/installed-dev
	$(BIN)/python .ci/check_install.py $(CHECK_FLAGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The stem names the extra to install.
.venv/installed-%: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/pip install $(PIP_FLAGS) --editable '.[$*]'
	touch $@
