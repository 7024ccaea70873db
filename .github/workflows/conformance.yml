---
name: Conformance
"on":
  schedule:
    - cron: "17 2 * * 1"
  workflow_dispatch:
    inputs:
      steps:
        description: The steps to run, with commas between them. Leave it empty for all.
        default: ""
      rotate:
        description: The secrets to rotate.
        default: all
permissions:
  contents: read
jobs:
  qemu:
    name: Talos ${{ matrix.booted }} to ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        include:
          - {booted: v1.13.8, target: v1.13.9, contract: ""}
          - {booted: v1.13.9, target: v1.14.0-rc.1, contract: v1.14}
    env:
      BOOTED_TALOS: ${{ matrix.booted }}
      TARGET_TALOS: ${{ matrix.target }}
      # The machines' sockets are in it, so its path must be short.
      MACHINES: /mnt/qemu
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make setup
      - name: Install QEMU, and add swap for the upgrades
        run: |
          test -e /dev/kvm || { echo "::error::This runner has no /dev/kvm."; exit 1; }
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends qemu-system-x86 qemu-utils ovmf iptables
          sudo fallocate --length 8G /mnt/conformance.swap
          sudo chmod 600 /mnt/conformance.swap
          sudo mkswap /mnt/conformance.swap
          sudo swapon /mnt/conformance.swap
      - name: Install the talosctl of the version to upgrade to
        working-directory: ${{ runner.temp }}
        run: |
          release=https://github.com/siderolabs/talos/releases/download/$TARGET_TALOS
          curl --fail --location --remote-name-all "$release/talosctl-linux-amd64" "$release/sha256sum.txt"
          sha256sum --check --ignore-missing sha256sum.txt
          sudo install talosctl-linux-amd64 /usr/local/bin/talosctl
      # talosctl also writes configs into the working directory, which nothing uses.
      - name: Boot four machines into maintenance mode
        working-directory: ${{ runner.temp }}
        run: |
          sudo talosctl cluster create qemu --name ci --state "$MACHINES" --talosconfig-destination unused-talosconfig \
            --presets iso,maintenance --talos-version "$BOOTED_TALOS" --cidr 10.5.0.0/24 --disks virtio:12GiB \
            --controlplanes 3 --memory-controlplanes 3GiB --workers 1 --memory-workers 3GiB
      # With the maintenance preset, talosctl returns before the machines have booted.
      - name: Wait until they answer
        timeout-minutes: 10
        run: |
          for address in 10.5.0.{2..5}; do
            until talosctl get machinestatus --insecure --nodes "$address" | grep maintenance; do sleep 5; done
          done
      - name: Run the scenario
        timeout-minutes: 300
        env:
          INVENTORY: .github/qemu/inventory.yml
          CONFIRM: qemu
          TALOS: ${{ matrix.target }}
          CONTRACT: ${{ matrix.contract }}
          KUBERNETES: v1.35.2
          STEPS: ${{ inputs.steps }}
          ROTATE: ${{ inputs.rotate }}
          OUT: ${{ runner.temp }}/run
        run: make conformance
      # The rest of the run's folder holds the cluster's secrets, and is not uploaded.
      - name: Collect the report and the logs
        if: always()
        working-directory: ${{ runner.temp }}
        run: |
          mkdir results
          if [ -f run/report.md ]; then tee -a "$GITHUB_STEP_SUMMARY" <run/report.md >results/report.md; fi
          if [ -f run/run.log ]; then cp run/run.log results; fi
          if sudo test -d "$MACHINES/ci"; then
            sudo talosctl cluster destroy --name ci --state "$MACHINES" --save-cluster-logs-archive-path results/consoles.tar.gz
            sudo chown --recursive "$USER" results
          fi
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: conformance-${{ matrix.target }}
          path: ${{ runner.temp }}/results
