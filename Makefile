PYTHON ?= python3
VENV ?= .venv
# The release that the project is tested with. The package itself allows a range.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
LOWEST := build/lowest
PYTEST := -m pytest --numprocesses 2 --dist loadfile
# These download nothing, and start no browser and no Ray.
QUICK := tests/tables tests/geo tests/learning tests/review tests/places/test_classifier.py

.PHONY: demo test-quick test test-lowest benchmark

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test-quick: $(VENV)/.installed-dev
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST) $(QUICK)

test: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

# TESTS=tests/tables runs only those.
test-lowest: $(LOWEST)/.installed
	OMP_NUM_THREADS=1 $(LOWEST)/bin/python $(PYTEST) $(TESTS)

benchmark: $(VENV)/.installed-benchmarks
	$(if $(DATA),,$(error Name the folder of data: make benchmark DATA=path/to/places))
	$(BIN)/python benchmarks/places.py "$(DATA)"
	$(BIN)/python benchmarks/speed.py "$(DATA)"

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[all,$*]"
	touch $@

# The lowest version that pyproject.toml allows of each dependency but PyTorch, whose older
# releases would bring gigabytes of CUDA libraries.
$(LOWEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	echo torch > $(LOWEST)/excluded.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct \
		--excludes $(LOWEST)/excluded.txt --editable ".[all,dev]"
	$(LOWEST)/bin/pip install --quiet "$(TORCH)"
	touch $@
