---
bugfixes:
  - status, talos_info - a node that goes down while the cluster is read is shown as unreachable, and no longer fails
    the task.
