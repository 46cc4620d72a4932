SHELL := bash
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

PYTEST := $(BIN)/python -m pytest
# One more than there are cores, since many tests wait for a process.
WORKERS ?= --numprocesses=$(shell expr $$(nproc) + 1) --maxprocesses=4 --dist=worksteal
OLDEST := oldest "$$($(BIN)/python .ci/versions.py oldest)"
NEW_TORCH := new-torch "torch==2.14.1 torchvision==0.29.1 timm==1.0.32"

.PHONY: demo test test-slow test-versions test-oldest test-new-torch other-versions lint coverage bytecode

demo: $(VENV)/.installed
	$(BIN)/python -m gpuexp workload=gemm dtype=fp32,tf32 -m

test: lint bytecode
	$(PYTEST) $(WORKERS) -m 'not slow and not alone and not gpu'

# GPU tests are skipped where there is no GPU.
test-slow: bytecode
	$(PYTEST) $(WORKERS) -m 'slow and not alone and not gpu'
	$(PYTEST) -m 'alone or gpu'

# Each of these two lays its own versions over .venv, and runs the tests that lean on them most.
test-versions: bytecode
	$(MAKE) --jobs=2 --output-sync test-oldest test-new-torch

test-oldest: bytecode
	.ci/test-on $(OLDEST) \
	  tests/unit/{traces,results,monitors,hardware,support} tests/unit/cli/test_trace_command.py \
	  tests/integration/test_{own_workload,users_code}.py \
	  tests/integration/test_tuning.py::test_a_search_that_was_cut_off_resumes_without_repeating_a_trial

test-new-torch: bytecode
	.ci/test-on $(NEW_TORCH) \
	  tests/unit/{counting,measuring,referee} tests/unit/workloads/test_{gemm,workloads,copies}.py \
	  tests/unit/workloads/test_vision_models.py \
	  tests/integration/test_workload_runs.py \
	  tests/integration/test_capture.py::test_label_with_quotes_is_captured \
	  tests/integration/test_collectives.py::test_each_rank_has_its_own_cpu_and_its_own_trace

other-versions: $(VENV)/.installed
	.ci/test-on $(OLDEST)
	.ci/test-on $(NEW_TORCH)

# Of both tiers, with every process that a test starts.
coverage: export GPUEXP_ROOT := $(CURDIR)
coverage: bytecode
	$(BIN)/python tests/harness/coverage_hook.py
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest $(WORKERS) -m 'not alone and not gpu'
	$(BIN)/coverage run -m pytest -m 'alone or gpu'
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Under PYTHONDONTWRITEBYTECODE, each launch would compile gpuexp again.
bytecode: $(VENV)/.installed
	$(BIN)/python -m compileall -q gpuexp

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("gpuexp needs Python 3.11, 3.12 or 3.13. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev,slurm]'
	@# pip would compile on one core, and the libraries' own tests too. A few files are for other Pythons.
	$(BIN)/python -m compileall -qq -j0 -x 'site-packages/.*/tests/' $(VENV)/lib >/dev/null 2>&1 || true
	touch $@
