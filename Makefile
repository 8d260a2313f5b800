PYTHON ?= python3
# Vowpal Wabbit, a baseline in the benchmarks, has no build for Python 3.15.
PEERS_PYTHON ?= python3.14
VENV := .venv
PEERS := .venv-bench
BIN := $(VENV)/bin
# The directory of corpora, with the layout that docs/benchmarks.md describes.
CORPORA ?= $(MNBCLI_CORPORA)
# The duration of `make fuzz`.
MINUTES ?= 30
DEMO := MNBCLI_MODEL=$(VENV)/demo.joblib $(BIN)/mnbcli

KERNEL_SOURCES := setup.py $(wildcard mnbcli/kernels/*.py)

.PHONY: demo test lint pytest fuzz docs clean
.PHONY: bench bench-quick bench-scaling accuracy trust mail stress install-check

demo: $(VENV)/installed
	$(DEMO) vectorize sample_data/unseen.csv --format table
	$(DEMO) train sample_data/articles.csv
	$(DEMO) predict --format table < sample_data/unlabelled.txt
	$(DEMO) explain --format table --text "The coach praised the students after the school match"

# mypy uses one core, so pytest runs beside it.
test: $(VENV)/compiled
	$(MAKE) --jobs 2 --no-print-directory lint pytest

lint: $(VENV)/compiled
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

pytest: $(VENV)/compiled
	MNBCLI_CORPORA=$(CORPORA) $(BIN)/pytest --numprocesses logical --dist worksteal

fuzz: | $(VENV)/installed-dev
	$(BIN)/python -m tests.fuzz --minutes $(MINUTES) $(ARGS)

docs: $(VENV)/installed
	$(BIN)/python docs/generate.py

bench: $(VENV)/compiled $(PEERS)/installed
	$(BIN)/python -m benchmarks.speed --corpora "$(CORPORA)" --baseline-python $(PEERS)/bin/python $(ARGS)

bench-quick:
	$(MAKE) bench ARGS=--quick

bench-scaling: $(VENV)/compiled
	$(BIN)/python -m benchmarks.speed --corpora "$(CORPORA)" --baseline-python $(PEERS)/bin/python --scaling $(ARGS)

accuracy: $(VENV)/compiled $(PEERS)/installed
	$(BIN)/python -m benchmarks.accuracy --corpora "$(CORPORA)" --baseline-python $(PEERS)/bin/python $(ARGS)

trust: $(VENV)/compiled
	$(BIN)/python -m benchmarks.robustness --corpora "$(CORPORA)" $(ARGS)

mail: $(VENV)/compiled
	$(BIN)/python -m benchmarks.mail --corpora "$(CORPORA)" $(ARGS)

# ARGS selects parts of input_limits, and skips crash_safety.
stress: $(VENV)/compiled
	$(if $(ARGS),,$(BIN)/python -m benchmarks.crash_safety)
	$(BIN)/python -m benchmarks.input_limits $(ARGS)

install-check:
	$(PYTHON) -m benchmarks.installation $(ARGS)

clean:
	rm -rf $(VENV) $(PEERS) build dist *.egg-info mnbcli/kernels/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml $(KERNEL_SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[cluster,encoder,parquet,pdf,sklearn]' --group dev
	touch $@ $(VENV)/installed $(VENV)/compiled

# A stale extension would shadow its edited source, or remain importable without one. This
# recompiles the changed kernels, or all of them if setup.py changed, and copies them from build/.
$(VENV)/compiled: $(KERNEL_SOURCES) | $(VENV)/installed-dev
	rm -rf mnbcli/kernels/*.so $(if $(filter setup.py,$?),build/cython)
	$(BIN)/python setup.py --quiet build_ext --inplace
	touch $@ $(VENV)/installed

# Vowpal Wabbit has no wheel for some systems. The benchmark reports and skips it there.
$(PEERS)/installed:
	$(PEERS_PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet scikit-learn pandas regex openpyxl pyarrow zstandard cleanlab
	-$(PEERS)/bin/pip install --quiet --only-binary :all: vowpalwabbit
	touch $@
