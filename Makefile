PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test test-long test-bounds test-ns3-debian test-gpu bench bench-muzero

run: $(VENV)/.run
	$(BIN)/fastenv train tcp

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --dist loadfile
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-long: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/pytest -m long -n auto --dist loadfile
	$(BIN)/python benchmarks/peers/jax_tcp.py check

# Every index of every kernel is checked, the explicit vectors' too.
test-bounds: $(VENV)/.dev
	NUMBA_BOUNDSCHECK=1 FASTENV_CACHE_DIR="$(CURDIR)/.cache/kernels-bounds" $(BIN)/pytest -n auto --dist loadfile

# Needs Debian's libns3-dev, and TREE set to the ns-3.37 folder that `apt source ns3` unpacks.
test-ns3-debian: $(VENV)/.dev
	FASTENV_NS3=system $(BIN)/pytest tests/ns3
	TREE="$(TREE)" $(BIN)/pytest tests/ns3 -m tree

# In an environment of its own, since it needs the GPU builds of PyTorch, JAX and CuPy.
test-gpu: .venv-gpu/.ready
	XLA_PYTHON_CLIENT_PREALLOCATE=false .venv-gpu/bin/pytest -m "" tests/cuda/equalities.py tests/cuda/behaviour.py tests/cuda/libraries.py
	.venv-gpu/bin/pytest benchmarks/test_cuda.py --benchmark-quiet --benchmark-max-time=2 -W default -W ignore::DeprecationWarning

bench: $(VENV)/.bench
	$(BIN)/pytest benchmarks --ignore benchmarks/test_muzero.py --benchmark-quiet --benchmark-max-time=2 -W default -W ignore::DeprecationWarning --chart docs/speed.png

bench-muzero: $(VENV)/.dev
	$(BIN)/pytest benchmarks/test_muzero.py -s -W default -W ignore::DeprecationWarning

.venv-gpu/.ready: pyproject.toml
	nvidia-smi
	$(PYTHON) -m venv .venv-gpu
	.venv-gpu/bin/python -m pip install --quiet --editable ".[cuda]" "jax[cuda13]==0.10.2" mctx==0.0.71 pgx==2.6.0 cupy-cuda13x torch hypothesis pytest pytest-benchmark
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints-dev.txt --editable ".[dev,$*]"
	$(BIN)/python -m pip install --quiet --no-deps ns3==3.44.post0
	touch $@
