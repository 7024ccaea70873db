---
minor_changes:
  - >-
    Speed - When many nodes get the same change, ``plan`` and ``site`` start fewer talosctl processes, and ``site`` runs
    fewer tasks for each worker.
