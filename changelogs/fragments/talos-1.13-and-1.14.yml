---
minor_changes:
  - >-
    Talos versions - Talos 1.13 and 1.14 work with their own talosctl, and so do contracts v1.13 and v1.14.
  - >-
    Talos versions - If ``PATH`` has several versions of talosctl, the one nearest to a node's ``talos_version`` is
    used, and no longer the first. Set ``talos_talosctl`` to keep using one, such as a wrapper script.
bugfixes:
  - >-
    Talos versions - Upgrades and image pulls no longer fail with talosctl 1.13, and ``remove`` ends with talosctl 1.14.
  - >-
    Talos versions - Secrets are generated only with talosctl 1.12 or later. An older one made the task fail, and left
    unused keys in a file named ``-``.
  - >-
    Talos versions - Whether an empty list of search domains is kept in a config now follows the node's
    ``talos_version``, and not the version of talosctl. If a patch sets such a list and your talosctl had another minor
    version than the node, ``plan`` may show that difference once.
breaking_changes:
  - >-
    Talos versions - talosctl 1.13.0 to 1.13.6 and the 1.14 alphas are refused. Install 1.13.7 or later.
