PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
OTHER_RECBOLE := .venv/recbole-1.2.1

.PHONY: run test lint lock

run: $(READY)
	$(BIN)/python run_recbole_siurec.py --model=SIURec --dataset=ml-100k

# The lock holds RecBole 1.2.0, the one that allows a current Ray. What touches RecBole's
# internals runs again on 1.2.1.
test: $(READY) $(OTHER_RECBOLE)
	$(BIN)/python -m pytest -q -n 2 --dist loadfile
	PYTHONPATH=$(CURDIR)/$(OTHER_RECBOLE) $(BIN)/python -m pytest -q -n 2 --dist loadfile \
		tests/test_dropin.py tests/test_against_recbole.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lock:
	$(BIN)/pip freeze --all --exclude pip --exclude-editable | sed 's/+cpu$$//' > requirements.lock

$(READY): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q $$(grep '^torch==' requirements.lock)
	$(BIN)/pip install -q -r requirements.lock
	$(BIN)/pip install -q --no-deps -e .
	touch $@

$(OTHER_RECBOLE): | $(READY)
	$(BIN)/pip install -q --no-deps --target $@ recbole==1.2.1
