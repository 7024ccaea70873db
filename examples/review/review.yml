---
# For .github/workflows/ in the repository that holds inventory.yml and clusters/. It needs no secret.
name: Review
"on":
  pull_request:
permissions:
  contents: read
jobs:
  validate:
    runs-on: ubuntu-latest
    env:
      # renovate: datasource=github-releases depName=siderolabs/talos
      TALOSCTL: v1.13.9
      ANSIBLE_STDOUT_CALLBACK: bronze.talos.progress
    steps:
      - uses: actions/checkout@v4
        with:
          path: change
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          path: base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install talosctl
        run: |
          release=https://github.com/siderolabs/talos/releases/download/$TALOSCTL
          curl -fsSL --remote-name-all "$release/talosctl-linux-amd64" "$release/sha256sum.txt"
          sha256sum --check --ignore-missing sha256sum.txt
          sudo install talosctl-linux-amd64 /usr/local/bin/talosctl
      - name: Install the collection that collections/requirements.yml names
        run: |
          pip install ansible-core
          ansible-galaxy collection install --requirements-file change/collections/requirements.yml
          pip install -r ~/.ansible/collections/ansible_collections/bronze/talos/requirements.txt
      - name: Validate, and compare with the base
        working-directory: change
        run: ansible-playbook -i inventory.yml bronze.talos.validate -e talos_compare=../base
      - name: Show the report, also of a change that is refused
        if: always()
        working-directory: change
        run: |
          find . -path "*/out/validate.md" -exec cat {} + >> "$GITHUB_STEP_SUMMARY"
