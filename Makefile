# The version in .python-version has wheels of every dependency. On a later one, some are compiled.
PYTHON ?= $(shell command -v python$(file < .python-version) || echo python3)
CORES ?= all
export ICEBED_DATA ?= $(abspath ../shared)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
BIN := .venv/bin

.PHONY: setup demo examples test test-slurm lint format reference docs benchmark

setup: .venv/.ready

.venv/.ready: pyproject.toml uv.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet uv
	$(BIN)/uv sync --frozen --inexact --compile-bytecode --python $(BIN)/python
	touch $@

demo: setup
	$(BIN)/snakemake --executor icebed --cores $(CORES)
	@cat results/summary.csv

examples: setup
	$(BIN)/snakemake --executor icebed --cores $(CORES) --config glaciers=resources/examples.tsv out=results/examples

test: setup
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

test-slurm: setup
	tests/slurm/with-slurm $(BIN)/pytest -m slurm

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/snakefmt Snakefile workflow

# docs/settings.md and docs/calibration.md, from the classes that define them.
reference: setup
	$(BIN)/python tools/reference.py

docs: setup
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs
	@echo "Open build/docs/index.html"

benchmark: setup
	$(BIN)/python $(ICEBED_DATA)/benchmark/score.py sheet build/bench
	$(BIN)/icebed run build/bench/glaciers.tsv --out build/bench/results --no-report --cores $(CORES)
	$(BIN)/python $(ICEBED_DATA)/benchmark/score.py score build/bench/results
