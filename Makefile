PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ROCKET_VENV ?= .venv-rocket
ROCKET_PYTHON ?= $(ROCKET_VENV)/bin/python
# uv creates the environments with the Python in .python-version, or in UV_PYTHON. It is installed locally if absent.
LOCAL_UV := .venv-uv/bin/uv
UV := $(or $(shell uv --version >/dev/null 2>&1 && command -v uv),$(LOCAL_UV))

# Many tests start an interpreter, which would otherwise compile the source each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench bench-models bench-interfaces docs docs-serve test-gpu bench-gpu

demo: $(VENV)/.installed
	$(BIN)/gatewise demo

# Threads that spin while they wait would starve the other test processes.
test: $(VENV)/.installed-test
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks

# An interpreter that ROCKET_PYTHON names is used as it is.
bench-models: $(VENV)/.installed $(if $(filter file,$(origin ROCKET_PYTHON)),$(ROCKET_VENV)/.installed-rocket)
	$(BIN)/python -m benchmarks.models --rocket-python $(ROCKET_PYTHON) $(ARGS)

bench-interfaces: $(VENV)/.installed-onnx
	$(BIN)/python -m benchmarks.interfaces $(ARGS)

# mkdocstrings formats signatures with the ruff on the path, and Jupyter starts the python on it.
docs docs-serve: export PATH := $(abspath $(BIN)):$(PATH)

docs: $(VENV)/.installed-docs
	mkdir -p build
	$(BIN)/typer gatewise.cli utils docs --name gatewise --output build/cli-options.md
	$(BIN)/zensical build --strict --clean
	GATEWISE_CACHE=off $(BIN)/jupyter execute docs/tutorial.ipynb

docs-serve: docs
	$(BIN)/zensical serve

# These two install nothing: they use the torch and Triton that PYTHON already has.
test-gpu:
	$(PYTHON) -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'torch sees no GPU')"
	PYTHONPATH=src $(PYTHON) -m pytest tests/gpu --confcutdir tests/gpu

bench-gpu:
	PYTHONPATH=src $(PYTHON) -m benchmarks.gpu

# Run from /, since pyenv's python3 fails in a directory whose .python-version it has not installed.
$(LOCAL_UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv

$(BIN)/python: | $(UV)
	$(UV) venv --quiet --seed $(VENV)

# Aeon pins Numba, NumPy and scikit-learn, so it gets an environment of its own.
$(ROCKET_VENV)/.installed-rocket: benchmarks/models/requirements-minirocket.txt | $(UV)
	$(UV) venv --quiet --allow-existing $(ROCKET_VENV)
	$(UV) pip install --quiet --compile-bytecode --python $(ROCKET_VENV) --requirement $<
	touch $@

$(VENV)/.installed: pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(VENV) --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python $(UV)
	$(UV) pip install --quiet --compile-bytecode --python $(VENV) --editable ".[$*]"
	touch $@
