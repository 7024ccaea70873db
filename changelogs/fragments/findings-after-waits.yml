---
minor_changes:
  - A run that gives up a wait, or gets no answer from a node or the Kubernetes API, ends with the findings of a diagnosis.
  - restore - ``talos_snapshot=latest`` restores the cluster's newest snapshot. Name a file that is called latest as ``./latest``.
