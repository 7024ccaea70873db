---
minor_changes:
  - >-
    A checkout has ``make conformance``, which takes blank machines or the lab through the life of a cluster, and reports
    how long the Kubernetes API was unavailable in each step. See ``docs/guides/conformance.md``.
