# Each target sets up all that it needs in .venv. Only Python 3.11 or newer is assumed.
PYTHON ?= python3
PYTEST_ARGS ?=
BIN := .venv/bin
# PySpark is a large download, and of no use without Java.
SPARK := $(shell java -version >/dev/null 2>&1 && echo .venv/.has-spark)

.PHONY: reference demo test lint
.NOTPARALLEL:

demo: .venv/.has-package
	$(BIN)/alsoliked demo

test: .venv/.has-dev $(SPARK)
	$(BIN)/python -m pytest $(PYTEST_ARGS)

lint: .venv/.has-dev .venv/.has-spark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/.has-package
	$(BIN)/python docs/make_reference.py

.venv/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.has-package: pyproject.toml | .venv/.created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.has-dev .venv/.has-spark: .venv/.has-%: pyproject.toml | .venv/.created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ .venv/.has-package
