---
# talosctl and helm are in no distribution's packages: examples/awx shows how to add them.
version: 1
dependencies:
  python: requirements.txt
