PYTHON ?= python3
VENV ?= .venv
# The release that the project is tested with. The package itself allows a range.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin

.PHONY: demo test benchmark

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

benchmark: $(VENV)/.installed-benchmarks
	$(if $(DATA),,$(error Name the folder of data: make benchmark DATA=path/to/places))
	$(BIN)/python benchmarks/places.py "$(DATA)"

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[all,$*]"
	touch $@
