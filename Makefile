PYTHON ?= python3
VENV := $(CURDIR)/.venv
# The conformance scenario prefers the talosctl on this one.
export CONFORMANCE_USER_PATH := $(PATH)
export PATH := $(VENV)/bin:$(PATH)
# Each playbook run would compile the whole collection anew.
unexport PYTHONDONTWRITEBYTECODE
BY_FILE := --dist loadfile --no-loadscope-reorder
# Labs in memory keep two cores busy with two workers. Real servers mostly wait, so they get three.
IN_MEMORY := --numprocesses 2 $(BY_FILE)
ON_SERVERS := --numprocesses 3 $(BY_FILE)
GITOPS_TESTS := $(wildcard $(addprefix tests/integration/site/test_,day_two.py flux.py handover*.py cni_presets.py kube_proxy_switch.py))

.PHONY: setup demo conformance lint test test-unit test-integration test-extended test-newest test-real-gitops histories bench generate charts dist lint-dist sanity

setup: .venv/.programs .venv/.collections .venv/.wheels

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

# For the test that installs the collection into a clean environment, since no test reaches the network.
.venv/.wheels: requirements.txt .venv/.packages
	.venv/bin/python -m pip download --quiet --dest .venv/wheels --constraint tools/requirements.txt \
		--requirement requirements.txt ansible-core
	@touch $@

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/ansible-lint --offline

test: setup
	.venv/bin/pytest tests $(IN_MEMORY) -m 'not extended'

test-unit: setup
	.venv/bin/pytest tests/unit $(IN_MEMORY)

test-integration: setup
	.venv/bin/pytest tests/integration $(IN_MEMORY) -m 'not extended'

test-extended: setup
	.venv/bin/pytest tests/integration $(ON_SERVERS) -m extended
	BRONZE_REAL_LAB=1 .venv/bin/pytest tests/integration $(ON_SERVERS) -m 'also_real and not extended'

demo: setup
	tools/demo.sh $(TALOS)

# It reads INVENTORY, CONFIRM and its other variables from the environment, where make puts them.
conformance: setup
	.venv/bin/python -m conformance launch

test-newest: setup
	tools/test_newest.sh

# Argo CD's controller listens on every address, so these run where there is only loopback.
test-real-gitops: setup
	test -d .venv/programs/redis || .venv/bin/python tools/install_programs.py redis redis-server
	BRONZE_REAL_GITOPS=1 unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh \
		.venv/bin/pytest $(GITOPS_TESTS) --numprocesses 2 --dist loadfile

histories: setup
	BRONZE_SEEDS=$(SEEDS) BRONZE_STEPS=$(STEPS) .venv/bin/pytest tests/integration/histories --numprocesses 2

bench: setup
	.venv/bin/python bench/waves.py
	.venv/bin/python bench/upgrade_overhead.py
	.venv/bin/python bench/converged.py
	.venv/bin/python bench/rendering.py

generate: setup
	.venv/bin/python tools/generate.py

charts: setup
	.venv/bin/python tools/charts.py

dist: setup
	.venv/bin/python tools/dist.py dist

# galaxy-importer needs an older ansible-lint, so these two get an environment of their own.
lint-dist: dist
	test -x .venv/publishing/bin/python || $(PYTHON) -m venv .venv/publishing
	.venv/publishing/bin/python -m pip install --quiet --requirement tools/publishing-requirements.txt
	tools/lint_dist.sh

sanity: dist
	tools/sanity.sh
