---
minor_changes:
  - >-
    Manual - The manual is rewritten, and its pages have moved to ``docs/guides``, ``docs/reference`` and
    ``docs/design``. It has new guides for changing an address, growing to three control planes, disk encryption and
    Secure Boot.
