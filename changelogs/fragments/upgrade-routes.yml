---
minor_changes:
  - >-
    Upgrades - With ``multi_step`` in ``talos_allow``, ``upgrade`` follows the route to the inventory's versions across
    several versions of Talos, Kubernetes and Cilium, and saves a snapshot for each step. Where Git owns a chart, it
    stops and says what to commit. The inventory may hold ``multi_step``, and a pull request may then skip versions.
  - >-
    Upgrades - The playbook ``versions`` and the module ``talos_versions`` show what each cluster runs, which releases
    exist, the shortest supported route to the inventory's versions, and the known risks on it.
