PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
HAS_GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
HAS_COMPILER := $(shell command -v cc)

# The tests start hundreds of processes, which would each compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

define INSTALL_EXTRAS
$(if $(HAS_GPU),$(BIN)/pip install --quiet --editable '.[cuda]')
$(if $(HAS_COMPILER),$(BIN)/pip install --quiet --editable '.[fast]')
endef

.PHONY: install run test lint openapi demo bench gpu

install: $(VENV)/.dev

run: $(VENV)/.base
	$(BIN)/acsrisk serve $(ARGS)

# A file's tests share trained models and servers, so each file stays in one process.
# Reordered by their number of tests, the slowest files would start last.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

openapi: $(VENV)/.base
	$(BIN)/python -m acsrisk.service.api.contract > openapi.yaml

bench: install
	PYTHONPATH=tests $(BIN)/python bench/compare.py $(if $(DATA),--data "$(DATA)") $(ARGS)

# Checks the CUDA paths, then times them.
gpu: install
	$(BIN)/acsrisk verify demo/models/stemi-30d/1 --device cuda
	$(BIN)/pytest -k "cuda or gpu"
	PYTHONPATH=tests $(BIN)/python bench/compare.py --device cuda --models paper-gated paper-t2g \
		--parts network singles batches workers reduced $(ARGS)

# Rebuilds the demo bundles from DATA, a folder laid out as docs/demos.md says.
demo: install
	@test -d "$(DATA)" || { echo "Usage: make demo DATA=<folder with the cohorts>" >&2; exit 2; }
	rm -rf demo/.rebuilt
	$(BIN)/acsrisk train demo/specs/acs-mace.toml "$(DATA)/uci_mi/mi_complications.csv" --into demo/.rebuilt
	$(BIN)/acsrisk train demo/specs/stemi-30d.toml "$(DATA)/gusto/gusto.csv" --into demo/.rebuilt
	$(BIN)/acsrisk train demo/specs/chd-horizon.toml "$(DATA)/nhanes_chd/nhanes_chd.csv" --into demo/.rebuilt
	rm -rf demo/models demo/.rebuilt/*/history.jsonl
	mv demo/.rebuilt demo/models

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(INSTALL_EXTRAS)
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(INSTALL_EXTRAS)
	touch $@
