PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)

.PHONY: setup lint test test-unit test-integration demo

setup: .venv/.programs .venv/.collections

.venv/.packages: tools/requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed; name it with PYTHON=." if sys.version_info < (3, 11) else 0)'
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --requirement $<
	@touch $@

.venv/.programs: tools/install_programs.py .venv/.packages
	.venv/bin/python $<
	@touch $@

.venv/.collections: tools/install_collections.py .venv/.packages
	.venv/bin/python $<
	@touch $@

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/ansible-lint --offline

test: test-unit test-integration

test-unit: setup
	.venv/bin/pytest tests/unit

test-integration: setup
	.venv/bin/pytest tests/integration --numprocesses 2 --dist loadfile

demo: setup
	tools/demo.sh
