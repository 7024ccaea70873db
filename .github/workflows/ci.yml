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
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make test-extended]
    steps:
      - uses: actions/checkout@v4
        with:
          # The test of the stored format runs the released commit.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # First, so that the tests with the real charts run.
      - run: make charts
      # So that the tests of Talos 1.13 and 1.14 run. No package registry has these clients.
      - name: Fetch the newer talosctl releases
        run: |
          echo "LAB_PROGRAMS=$RUNNER_TEMP/programs" >>"$GITHUB_ENV"
          mkdir "$RUNNER_TEMP/programs"
          cd "$RUNNER_TEMP"
          for version in v1.13.9 v1.14.0-rc.1; do
            release=https://github.com/siderolabs/talos/releases/download/$version
            curl --fail --location --remote-name-all "$release/talosctl-linux-amd64" "$release/sha256sum.txt"
            sha256sum --check --ignore-missing sha256sum.txt
            install talosctl-linux-amd64 "programs/talosctl-${version:1:4}"
          done
      - run: ${{ matrix.command }}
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
      - run: make sanity
