---
minor_changes:
  - With ``talos_support_file``, ``diagnose`` also writes an archive that is made for a public bug report.
