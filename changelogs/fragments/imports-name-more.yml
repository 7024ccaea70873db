---
bugfixes:
  - "``import_topf`` takes the install disk and the installer image from an ``UnattendedInstallConfig``. A project for Talos
    1.14 that has no setting of 1.14 gets contract v1.13, as in topf 0.5."
  - The imports name the labels of workers that move from the config to the Kubernetes API, the patches and settings that no
    node gets, and a schematic that a topf node's own factory turns into a fixed image.
  - The imports set ``talos_schedule_on_controlplanes`` when a patch allows workloads on the control planes. ``adopt``
    now does so on contract v1.14 too.
