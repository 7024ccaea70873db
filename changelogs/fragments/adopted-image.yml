---
breaking_changes:
  - A machine is no longer reinstalled with the outdated image in the ``installer-image.yaml`` that ``adopt`` wrote. Delete
    that file when the refusal names it.
