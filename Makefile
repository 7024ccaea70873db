PYTHON ?= python3
VENV := $(CURDIR)/.venv
# The conformance scenario prefers the talosctl on this one.
export CONFORMANCE_USER_PATH := $(PATH)
export PATH := $(VENV)/bin:$(PATH)
# Each playbook run would compile the whole collection anew.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := .venv/bin/pytest --dist loadfile --no-loadscope-reorder
# A lab in memory keeps a core busy, and a third worker only slows the others. Real servers often wait.
IN_MEMORY := --numprocesses 2
ON_SERVERS := --numprocesses 3
GITOPS_TESTS := $(wildcard $(addprefix tests/integration/site/test_,day_two.py flux.py handover*.py cni_presets.py kube_proxy_switch.py))

.PHONY: setup demo conformance lint test test-unit test-integration test-extended test-newest test-real-gitops test-hook-examples histories bench generate charts dist lint-dist sanity release

setup: .venv/.programs .venv/.collections .venv/.wheels

.venv/.packages: tools/requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed; name it with PYTHON=." if sys.version_info < (3, 11) else 0)'
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --no-compile --requirement $<
	@touch $@

.venv/.programs: tools/install_programs.py lab/install.py .venv/.packages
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

# The same for the extended test that installs the lab.
.venv/.lab-wheels: pyproject.toml .venv/.wheels
	.venv/bin/python -m pip download --quiet --dest .venv/wheels --constraint tools/requirements.txt hatchling .
	@touch $@

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/ansible-lint --offline

test: setup
	$(PYTEST) tests $(IN_MEMORY) -m 'not extended'

test-unit: setup
	$(PYTEST) tests/unit $(IN_MEMORY)

test-integration: setup
	$(PYTEST) tests/integration $(IN_MEMORY) -m 'not extended'

test-extended: setup .venv/.lab-wheels
	$(PYTEST) tests/integration $(ON_SERVERS) -m extended
	BRONZE_REAL_LAB=1 $(PYTEST) tests/integration $(ON_SERVERS) -m 'also_real and not extended'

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

.venv/.hook-servers: tools/hook_servers.py .venv/.packages
	.venv/bin/python -m tools.hook_servers
	@touch $@

test-hook-examples: setup .venv/.hook-servers
	.venv/bin/pytest tests/integration/hooks -m extended

histories: setup
	BRONZE_SEEDS=$(SEEDS) BRONZE_STEPS=$(STEPS) $(PYTEST) tests/integration/histories $(IN_MEMORY)

bench: setup
	.venv/bin/python bench/waves.py
	.venv/bin/python bench/upgrade_overhead.py
	.venv/bin/python bench/converged.py
	.venv/bin/python bench/rendering.py
	.venv/bin/python bench/growth.py
	.venv/bin/python bench/diagnose.py

generate: setup
	.venv/bin/python tools/generate.py
	.venv/bin/python -m tools.doc_fragments

# These two need none of the lab's programs, which exist only for Linux.
charts: .venv/.collections
	.venv/bin/python tools/charts.py

dist: .venv/.collections
	.venv/bin/python tools/dist.py dist

# galaxy-importer needs an older ansible-lint, so the tools for publishing get an environment of their own.
.venv/.publishing: tools/publishing-requirements.txt requirements.txt
	test -x .venv/publishing/bin/python || $(PYTHON) -m venv .venv/publishing
	.venv/publishing/bin/python -m pip install --quiet --requirement tools/publishing-requirements.txt
	@touch $@

lint-dist: dist .venv/.publishing
	tools/lint_dist.sh

sanity: dist
	tools/sanity.sh

# Moves the fragments into changelogs/changelog.yaml, as the version in galaxy.yml, and writes CHANGELOG.rst.
release: .venv/.publishing
	.venv/publishing/bin/antsibull-changelog lint
	.venv/publishing/bin/antsibull-changelog release
