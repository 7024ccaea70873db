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
      # The packages start services, so only their programs are unpacked. Ubuntu forbids user namespaces by default.
      - name: Prepare the tests that use real proxies and namespaces
        run: |
          cd "$RUNNER_TEMP"
          sudo apt-get update
          apt-get download microsocks tinyproxy-bin
          for package in ./*.deb; do dpkg --extract "$package" proxies; done
          echo "$RUNNER_TEMP/proxies/usr/bin" >>"$GITHUB_PATH"
          sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
      - run: ${{ matrix.command }}
  # The lab needs Linux, so this job runs what needs no node.
  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the libraries and the collection
        run: |
          make .venv/.collections
          echo "$PWD/.venv/bin" >>"$GITHUB_PATH"
      # The tests expect this version in the virtual environment.
      - name: Fetch talosctl
        run: |
          cd "$RUNNER_TEMP"
          release=https://github.com/siderolabs/talos/releases/download/v1.12.6
          curl --fail --location --remote-name-all "$release/talosctl-darwin-arm64" "$release/sha256sum.txt"
          grep ' talosctl-darwin-arm64$' sha256sum.txt | shasum --algorithm 256 --check
          install talosctl-darwin-arm64 "$GITHUB_WORKSPACE/.venv/bin/talosctl"
      - name: Test named pipes, name lookups, processes and the proxy
        run: >-
          pytest tests/unit/clients/test_macos.py tests/unit/clients/test_named_pipes.py
          tests/unit/clients/test_proxy.py tests/unit/cluster/test_proxied_cluster.py
      # Ansible's forked workers download talosctl, helm and a chart, and pass them secrets.
      - name: Render the example
        working-directory: examples/bare-metal
        run: |
          ulimit -n 256
          ansible-playbook bronze.talos.secrets
          ansible-playbook bronze.talos.render
          test -s clusters/prod/out/configs/cp1.yaml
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
