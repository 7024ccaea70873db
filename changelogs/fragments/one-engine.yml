---
major_changes:
  - >-
    Every operation runs on one engine. Each prints a numbered plan before it asks for a confirmation, and check mode makes
    the same checks as a real run.
  - rotate, replace_disk - ``talos_before_node_tasks`` and ``talos_after_node_tasks`` run around each reboot.
  - rotate - nodes reboot in waves of up to ``talos_max_unavailable`` workers, and etcd's leader is the last control plane.
breaking_changes:
  - >-
    The cluster record has format 2. The first run that writes migrates it, also in the middle of an operation. Earlier
    releases refuse it from then on, so upgrade the collection in every checkout and execution environment together.
    In a node's entry, ``restore`` is now ``journal``. ``out/destroyed`` becomes a part of ``out/journal.json``.
  - >-
    destroy - the file ``out/destroyed`` does not tell which machines it speaks of. To finish a destruction that an earlier
    release began, name the wiped hosts that no longer answer in ``talos_confirm``.
  - talos_clusters - the return value ``leads`` is now ``delegates``.
  - >-
    ``talos_operation`` with a ``name`` replaces the modules ``talos_upgrade_plan``, ``talos_kubernetes_upgrade``,
    ``talos_contract_move``, ``talos_evacuation_plan``, ``talos_removal_plan``, ``talos_replace_disk``, ``talos_rotate``,
    ``talos_restore`` and ``talos_destroy``. ``talos_maintenance`` replaces ``talos_turn``, and ``talos_clusters`` with
    ``find_unknown`` replaces ``talos_strays``. The playbooks, roles and variables are the same.
bugfixes:
  - The cluster record holds 5,000 nodes. It used to outgrow its ConfigMap at about 1,400, in the middle of a run.
  - >-
    remove - a control plane's removal ends only once its place in the VIP's election has expired. A hand-over in the
    following minute could take the endpoint down.
  - replace_disk - a run that was killed just after the node's reboot no longer makes the next run reboot it again.
  - A checkout that did not begin an unfinished rotation names that rotation, and no longer blames a patch.
  - >-
    upgrade - a contract move that was killed during its canary's maintenance no longer moves a second worker before
    the control planes.
