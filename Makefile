PYTHON ?= python3
VENV ?= .venv
NNUNET_VENV ?= .venv-nnunet
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-nnunet bounds lint stub docs bench study loss-study

demo: $(VENV)/.demo
	$(BIN)/python -m aortaseg_callbacks.demo

# Idle torch threads would else spin and slow the other process, and the files with few but slow tests would come last.
test: $(VENV)/.test
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-nnunet: $(NNUNET_VENV)/.installed
	$(NNUNET_VENV)/bin/python -m pytest tests_nnunet

# Numba's cache does not know of this setting, so the kernels are compiled into a folder of their own.
bounds: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/bounds $(BIN)/python -m pytest $(addprefix tests/,engine/test_engine.py scoring/test_values.py inputs/test_inputs.py anatomy/test_split.py analysis/test_measure.py)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy aortaseg_metrics callbacks
	$(BIN)/lint-imports
	$(BIN)/python scripts/write_stub.py --check
	scripts/check_wheel.sh $(BIN)

stub: $(VENV)/.lint
	$(BIN)/python scripts/write_stub.py

docs: $(VENV)/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

study: $(VENV)/.demo
	$(BIN)/python -m benchmarks.selection_study

loss-study: $(VENV)/.demo
	$(BIN)/python -m benchmarks.loss_study $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(NNUNET_VENV)/.installed: pyproject.toml constraints.txt constraints-nnunet.txt
	$(PYTHON) -m venv $(NNUNET_VENV)
	grep --invert-match '^torch==' constraints.txt | cat - constraints-nnunet.txt > $(NNUNET_VENV)/constraints.txt
	$(NNUNET_VENV)/bin/python -m pip install --quiet --constraint $(NNUNET_VENV)/constraints.txt --editable '.[nnunet]' pytest
	touch $@

$(VENV)/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
