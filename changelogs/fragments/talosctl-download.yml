---
major_changes:
  - >-
    Downloads - talosctl and helm need not be installed. Each node and job gets a talosctl that fits, from anywhere on
    ``PATH``, the cache, or one download that is checked against the release's checksums. helm is downloaded in the same
    way if ``PATH`` has none. Nothing is downloaded for a job that a program at hand can do.
minor_changes:
  - >-
    Downloads - The new variables ``talos_talosctl_repo`` and ``talos_helm_repo`` name mirrors, and ``talos_talosctl``
    names one talosctl for everything.
