---
minor_changes:
  - The playbooks ``plan`` and ``site`` are faster when many nodes get the same change. They start fewer talosctl processes, and ``site`` runs fewer tasks for each worker.
