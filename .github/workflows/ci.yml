---
name: CI
"on":
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # First, so that the tests with the real charts run.
      - run: make charts
      - run: .ci/run
  package:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint-dist
      - run: make test-newest
      - name: ansible-test sanity
        run: |
          .venv/bin/ansible-galaxy collection install dist/*.tar.gz --no-deps --collections-path "$RUNNER_TEMP"
          cd "$RUNNER_TEMP/ansible_collections/bronze/talos"
          "$GITHUB_WORKSPACE/.venv/bin/ansible-test" sanity --python 3.11 \
            --skip-test import --skip-test validate-modules --skip-test pep8 --skip-test pylint
