---
bugfixes:
  - >-
    Speed - The playbooks ``shutdown`` and ``destroy`` no longer spend a minute on releasing the Lease after the control
    planes are gone. On Linux, a request on an open connection to a machine that is off fails after 10 seconds instead
    of 45.
minor_changes:
  - >-
    Speed - Nodes with patches of their own render faster. Keyed digests of valid configs are kept in
    ``~/.cache/bronze-talos``.
  - >-
    Speed - Runs start sooner, since Python may keep the collection's bytecode beside its files.
  - >-
    Speed - The playbook ``site`` changes many workers in one task where nothing restarts (module
    ``talos_patch_together``).
