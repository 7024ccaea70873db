---
minor_changes:
  - The callback ``bronze.talos.progress`` gives short output, with each error once.
  - The playbook ``validate`` checks an inventory and its patches without keys or nodes, also against ``talos_compare``.
  - The file ``out/plan.json`` has ``result``, ``time`` and ``error``. ``talos_fail_on_unhealthy`` makes ``status`` fail.
  - With ``talos_verify``, ``backup`` checks a snapshot instead of taking one (module ``talos_verify_snapshot``).
  - Nodes with patches of their own render faster. Keyed digests of valid configs are kept in ``~/.cache/bronze-talos``.
  - Runs start sooner, since Python may keep the collection's bytecode beside its files.
  - The playbook ``site`` changes many workers in one task where nothing restarts (module ``talos_patch_together``).
  - The controller needs PyNaCl. Install ``requirements.txt`` again, or rebuild your execution environment.
