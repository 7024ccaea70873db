---
minor_changes:
  - The playbook ``versions`` and the module ``talos_versions`` show what each cluster runs, which releases exist, the
    shortest supported route to the inventory's versions, and the known risks on it.
bugfixes:
  - A chart is found in a repository whose index writes versions with a ``v``, as Rook's does.
