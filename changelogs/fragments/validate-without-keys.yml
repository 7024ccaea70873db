---
minor_changes:
  - >-
    Plans - The playbook ``validate`` checks an inventory and its patches without keys or nodes, also against
    ``talos_compare``.
breaking_changes:
  - >-
    Plans - ``validate`` with ``talos_compare`` fails for a change or a version step that a running cluster would
    refuse. To keep its report in a failed job, copy the last step of ``examples/review/review.yml``.
bugfixes:
  - >-
    Plans - The playbook ``validate`` compares an inventory outside the working directory, or says that it could not.
