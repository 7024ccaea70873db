---
minor_changes:
  - >-
    ``upgrade`` moves a running cluster to a later ``talos_config_contract``, with ``talos_confirm_contract`` (module
    ``talos_contract_move``). It first proves that each config keeps its meaning, and writes the patches in the new form.
  - A patch file named like ``a.contract-v1.14.yaml`` replaces ``a.yaml`` from that contract on.
  - In a patch, ``$bundle`` stands for a value of the secrets bundle.
  - A new control plane whose encryption providers differ from those of the running ones is refused.
  - A config that forbids anonymous requests while the API server has probes is refused.
