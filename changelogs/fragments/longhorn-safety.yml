---
minor_changes:
  - >-
    Storage - The storage preset ``longhorn-client`` is for nodes without a data disk, and ``plan`` names nodes that
    need it.
  - >-
    Storage - A node that was out for longer than Longhorn's ``replica-replenishment-wait-interval`` gets a warning.
bugfixes:
  - >-
    Storage - No node with a Longhorn disk is taken out while a sharded volume exists. Its data could be lost.
  - >-
    Storage - ``defaultSettings.deletingConfirmationFlag`` is refused in ``talos_longhorn_values``. With it, deleting
    the Application deleted every volume.
  - >-
    Storage - A Longhorn disk that was dead before a node's maintenance no longer keeps it open. ``dead_disks`` in
    ``talos_allow`` is the consent for one that died during it.
  - >-
    Storage - Failed replicas and those on dead disks no longer hold up the emptying of a node.
  - >-
    Storage - Standby volumes and those attached by hand are refused before the cordon, and backups are waited for.
  - >-
    Storage - A drain policy that a killed run had borrowed is drift, and is given back by runs for other nodes too.
  - >-
    Storage - A data folder that is not mounted yet is no longer taken for an empty one.
  - >-
    Storage - Longhorn's volume is accepted by Talos 1.10 and 1.11.
