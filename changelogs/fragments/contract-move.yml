---
minor_changes:
  - >-
    Contracts - ``upgrade`` moves a running cluster to a later ``talos_config_contract``, with
    ``talos_confirm_contract``. It first proves that each config keeps its meaning, and writes the patches in the new
    form.
  - >-
    Contracts - A patch file named like ``a.contract-v1.14.yaml`` replaces ``a.yaml`` from that contract on.
  - >-
    Contracts - A contract move that is refused for a changed setting shows the old and the new value, with secrets
    masked.
bugfixes:
  - >-
    Contracts - The move to contract v1.14 accepts a discovery endpoint without a trailing slash.
  - >-
    Contracts - A contract move that was killed during its canary's maintenance no longer moves a second worker before
    the control planes.
security_fixes:
  - >-
    Contracts - When the contract is raised, the new form of a patch that Git ignores is ignored too.
