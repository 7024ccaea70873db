---
minor_changes:
  - For machines that are to be installed, ``plan`` prints the disks that are erased, and their configs only with ``--diff``.
    ``out/plan.md`` and ``out/plan.json`` still have both.
