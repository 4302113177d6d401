VENV ?= .venv
PYTHON ?= python3
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: setup wheels run test test-slow lint test-gpu test-faults

setup: $(VENV)/.ready

# The only step that needs the network.
$(VENV)/.ready: pyproject.toml constraints.txt constraints-dev.txt
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet -c constraints.txt -c constraints-dev.txt --editable '.[dev]'
	touch $@

# It needs no `make setup`, so that an image can be built without installing torch.
wheels:
	rm -f dist/danetune-*.whl dist/danetune_runtime-*.whl
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist . ./runtime

run: setup
	$(VENV)/bin/python jobs/tune_all.py

# A process for each core, and so one thread in each.
PYTEST = OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest -n auto --maxprocesses 4 \
	--dist loadfile --no-loadscope-reorder

test: setup
	$(PYTEST) -m "not slow"

test-slow: setup
	$(PYTEST) -m slow

test-gpu: setup
	$(VENV)/bin/python -m pytest -m gpu tests/families tests/danet

test-faults: setup
	KILLS=35 $(VENV)/bin/python -m pytest -s tests/cluster/test_faults.py

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
