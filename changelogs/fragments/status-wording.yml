---
minor_changes:
  - >-
    Output - ``status`` gives a snapshot's age in words, such as ``2 min``, and its tables show a time under an hour as
    ``5m`` instead of ``0h05m``.
