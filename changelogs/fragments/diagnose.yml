---
minor_changes:
  - The playbook ``diagnose`` and the module ``talos_diagnose`` say what is wrong with a cluster, most basic cause first,
    each with its evidence and the next command. They work while the API is down and nodes are missing, and write
    ``out/diagnosis.json``.
