---
bugfixes:
  - >-
    Migration - ``import_topf`` takes the install disk and the installer image from an ``UnattendedInstallConfig``. A
    project for Talos 1.14 that has no setting of 1.14 gets contract v1.13, as in topf 0.5.
  - >-
    Migration - The imports name the labels of workers that move from the config to the Kubernetes API, the patches and
    settings that no node gets, and a schematic that a topf node's own factory turns into a fixed image.
  - >-
    Migration - The imports set ``talos_schedule_on_controlplanes`` when a patch allows workloads on the control planes.
    ``adopt`` now does so on contract v1.14 too.
  - >-
    Migration - The import from talhelper reads a patch file that is named without ``@``, and names and leaves out the
    nested keys that talhelper drops.
  - >-
    Migration - ``import_talhelper`` follows talhelper in its override switches, ``machineSpec``, ``talenv``,
    substitution, numbers and installer tags, and names a pinned kubelet or an image that a patch sets.
minor_changes:
  - >-
    Migration - The playbook ``import_topf`` converts a topf project, templates included.
breaking_changes:
  - >-
    Migration - ``import_talhelper`` now needs ``sops`` and a key for a project's encrypted files. What it writes from
    them is encrypted too, and needs no lookup.
