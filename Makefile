PYTHON ?= python3
BIN := .venv/bin
TORCH := .venv/.torch
READY := .venv/.ready
RUNNABLE := .venv/.runnable
BOUNDS := .venv/bounds
OTHER_RECBOLE := .venv/recbole-1.2.1
TRITON := .venv/.triton
# Compiled kernels outlive a copy that `pip install .` made, and would hide the editable package.
CLEAR_COPY := rm -rf .venv/lib/python*/site-packages/recbole_siurec
INSTALL := $(BIN)/pip install -q --no-compile
# Python then compiles only the modules that are used, and each just once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run setup test test-locked test-other-recbole test-bounds lint docs reference lock gpu-check

run: $(if $(wildcard $(READY)),$(READY),$(RUNNABLE))
	$(BIN)/python run_recbole_siurec.py --model=SIURec --dataset=ml-100k

setup: $(READY) $(TRITON) $(OTHER_RECBOLE)

test: test-locked test-other-recbole

test-locked: setup
	$(BIN)/python -m pytest -q -n 2 --dist worksteal --durations=30

# The lock holds RecBole 1.2.0, the one that allows a current Ray. What touches RecBole's
# internals runs again on 1.2.1. For so few tests, workers would cost more than they save.
test-other-recbole: setup
	PYTHONPATH=$(CURDIR)/$(OTHER_RECBOLE) $(BIN)/python -m pytest -q \
		-m recbole_internals tests/config tests/plugin tests/recbole_adapter

# All tests with every dependency at its declared lower bound. It needs Python 3.11.
test-bounds: $(BOUNDS)/.ready
	$(BOUNDS)/bin/python -m pytest -q -n 2 --dist worksteal

gpu-check: $(READY) $(TRITON)
	$(BIN)/python -m benchmarks.gpu_check $(if $(DATA),--data=$(DATA))

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/python -m manual.generate --check
	$(BIN)/mkdocs build

reference: $(READY)
	$(BIN)/python -m manual.generate

lock:
	$(BIN)/pip freeze --all --exclude pip --exclude triton --exclude uv --exclude-editable \
		| sed 's/+cpu$$//; s/^ray==.*/&; python_version < "3.14"/' > requirements.lock

$(TORCH): requirements.lock
	$(PYTHON) -m venv .venv
	$(INSTALL) $$(grep '^torch==' requirements.lock)
	touch $@

# Only what the package itself needs, at the locked versions.
$(RUNNABLE): $(TORCH) pyproject.toml
	$(INSTALL) -c requirements.lock -e .
	$(CLEAR_COPY)
	touch $@

$(READY): $(TORCH) pyproject.toml
	$(INSTALL) --no-deps -r requirements.lock
	$(INSTALL) --no-deps --no-build-isolation -e .
	$(CLEAR_COPY)
	touch $@

$(BOUNDS)/.ready: pyproject.toml
	$(PYTHON) -m venv $(BOUNDS)
	grep -oE '"[a-z0-9_-]+>=[0-9.]+' pyproject.toml | grep -vE 'setuptools|triton' \
		| sed 's/"//; s/>=/==/' > $(BOUNDS)/lowest.txt
	$(BOUNDS)/bin/pip install -q --no-compile -c $(BOUNDS)/lowest.txt -e '.[dev,serve]'
	touch $@

$(OTHER_RECBOLE): | $(READY)
	$(INSTALL) --no-deps --target $@ recbole==1.2.1

# A CUDA build of torch brings its own Triton.
$(TRITON): | $(READY)
	$(BIN)/pip show -q triton 2>/dev/null || $(INSTALL) 'triton==3.9.0; sys_platform == "linux"'
	touch $@
