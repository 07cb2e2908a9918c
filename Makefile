# Each target sets up all that it needs in .venv. Only Python 3.11 or newer is assumed.
PYTHON ?= python3
PYTEST_ARGS ?=
BIN := .venv/bin

.PHONY: demo test lint reference windows
.NOTPARALLEL:

demo:
	$(PYTHON) run.py demo

test:
	$(PYTHON) run.py test $(PYTEST_ARGS)

lint:
	$(PYTHON) run.py setup dev spark
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference:
	$(PYTHON) run.py setup
	$(BIN)/python docs/make_reference.py

# This one needs Wine; the script says what else.
windows:
	HOST_PYTHON=$(PYTHON) tools/test_on_wine.sh $(PYTEST_ARGS)
