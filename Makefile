PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# Each process takes a run of neighbouring tests, which share their fixtures. ARGS="-n 0" uses one process.
PYTEST := $(BIN)/python -m pytest -rsfE -n auto --maxprocesses 4 --dist worksteal

.PHONY: app demo docs refresh-docs test test-all test-warehouses test-lowest lint bench

demo: $(VENV)/installed-core
	mkdir -p build
	$(BIN)/oddsmith fit examples/credit.csv "Status ~ ." --event bad --missing indicator --split 60/20/20 \
	    --rule "recall >= 0.9" --confidence 0.95 --save build/credit.json --report build/credit.html
	@echo "Open the report: build/credit.html"

docs: $(VENV)/installed-docs
	$(BIN)/python -m mkdocs build
	@echo "Open the manual: build/manual/index.html"

# Rewrites the output and pictures that the manual shows. make refresh-docs ARGS=docs/index.md does one page.
refresh-docs: $(VENV)/installed-test
	$(BIN)/python tests/manual_pages.py $(ARGS)

# make app ARGS=table.csv
app: $(VENV)/installed-core
	@$(BIN)/oddsmith app $(ARGS)

test: $(VENV)/installed-test
	$(PYTEST) -m "not slow" $(ARGS)

# Also the slow tests, and the pages in every browser.
test-all: $(VENV)/installed-test
	ODDSMITH_BROWSERS=chromium,firefox,webkit $(PYTEST) $(ARGS)

# Every export's test, in a local Spark and in translations of BigQuery's and Snowflake's SQL. It needs Java.
test-warehouses: $(VENV)/installed-test-warehouses
	ODDSMITH_WAREHOUSES=1 $(BIN)/python -m pytest -rsfE tests/model -k "spark or bigquery or snowflake" $(ARGS)

# The reading tests, on the lowest version of each dependency that pyproject.toml allows.
test-lowest: $(VENV)/lowest/installed
	$(VENV)/lowest/bin/python -m pytest -q -rsfE tests/data $(ARGS)

$(VENV)/lowest/installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	    print(*(each.replace(">=", "==") for each in project["dependencies"]), sep="\n")' >$(@D)/versions.txt
	$(@D)/bin/python -m pip --quiet --disable-pip-version-check install --constraint $(@D)/versions.txt \
	    --editable ".[test-reading]"
	@touch $@

# mypy reads the optional libraries' types, which come with the tests.
lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="tall 'small*' --only oddsmith"
bench: $(VENV)/installed-bench $(VENV)/installed-adelie
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	    f"oddsmith needs Python 3.11 or later; found {sys.version.split()[0]}. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/installed-core: pyproject.toml | $(BIN)/python
	$(PIP) install --editable .
	@touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(PIP) install --editable ".[$*]"
	@touch $@

# adelie asks for NumPy 1 but runs on NumPy 2. Where it has no wheel, the table says that it is missing.
$(VENV)/installed-adelie: | $(VENV)/installed-bench
	$(PIP) install ipython matplotlib
	-$(PIP) install --no-deps --only-binary :all: adelie
	@touch $@

.NOTPARALLEL:
