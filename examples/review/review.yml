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
      - name: Install the collection that requirements.yml names
        run: |
          pip install ansible-core
          ansible-galaxy collection install --requirements-file change/requirements.yml
          pip install -r ~/.ansible/collections/ansible_collections/bronze/talos/requirements.txt
      - name: Validate, and compare with the base
        working-directory: change
        run: ansible-playbook -i inventory.yml bronze.talos.validate -e talos_compare=../base
      - name: Show the report, also of a change that is refused
        if: always()
        working-directory: change
        run: |
          find . -path "*/out/validate.md" -exec cat {} + >> "$GITHUB_STEP_SUMMARY"
