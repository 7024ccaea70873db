---
minor_changes:
  - >-
    ``lab rehearse DIR -- COMMAND`` runs a command on a copy of your project, against simulated machines that have the addresses,
    disks and links of its inventory, in a network namespace that has only loopback.
  - The lab installs with pip from a checkout or a Git URL, as ``bronze-talos-lab``, and ``lab setup`` installs its programs.
