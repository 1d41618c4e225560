PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint test-slow test-gpu benchmark figures

demo: $(VENV)/.core
	$(BIN)/python -m zhima.demo runs/demo

# Tiny models gain nothing from threads, so the cores go to files.
test: lint
	$(BIN)/python -m compileall -q src
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: $(VENV)/.dev
	$(BIN)/pytest -m slow

test-gpu: $(VENV)/.dev
	@$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch finds no GPU.')"
	HF_HUB_OFFLINE=1 $(BIN)/pytest tests/gpu/test_cuda.py
	HF_HUB_OFFLINE=1 $(BIN)/python -m benchmarks.gpu

# make benchmark runs the speed set, and ONLY="t5 few_labels" just those.
benchmark: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ONLY)

# The figures and the printed output in the tour and the systems' pages.
figures: $(VENV)/.core
	$(BIN)/python docs/figures/examples.py
	$(BIN)/python docs/figures/draw.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
