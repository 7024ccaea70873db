---
minor_changes:
  - >-
    Modules - ``talos_upgrade`` takes ``patches``, as ``talos_patch`` does.
  - >-
    Modules - The role ``node_evacuate`` asks every guard through the new module ``node_guards``. ``longhorn_evacuate``
    stays.
  - >-
    Modules - The roles ``node_evacuate`` and ``upgrade`` document and check their own variables.
  - >-
    Modules - The pages of ``talos_patch``, ``talos_upgrade``, ``cilium_bootstrap`` and ``longhorn_disk_register`` list
    the inventory variables that they read. These modules return ``before`` and ``after``. They warn, and return
    ``inventory_drift``, when a task's options or ``vars`` differ from the inventory.
  - >-
    Modules - ``cilium_bootstrap`` takes ``state``, and installs Cilium on an ``unmanaged`` cluster that has no CNI,
    with consent.
  - >-
    Modules - ``talos_upgrade`` takes ``image``, ``schematic`` and ``extensions``.
  - >-
    Modules - ``longhorn_disk_register`` takes ``node_tags``, and returns ``changed_hosts``.
  - >-
    Modules - The new option ``version`` of the filter ``longhorn_patches`` gives the form for Talos before 1.12.
bugfixes:
  - >-
    Modules - ``talos_patch`` and ``talos_patch_together`` warn when a change needs a reboot and is therefore not
    applied.
  - >-
    Modules - The module ``kubelet_csr_approve`` waits until a restarted kubelet holds its certificate. It used to be
    satisfied by a request from before the restart.
  - >-
    Modules - In check mode, ``talos_upgrade`` predicts no change after ``talos_window_end``.
  - >-
    Modules - A name in a module's ``nodes`` that the inventory lacks is refused.
breaking_changes:
  - >-
    Modules - Modules that were single steps of a role are merged. ``cni`` replaces ``cni_sync``, ``cni_objects``,
    ``cni_handover``, ``kube_proxy_switch``, ``talos_admission_guard`` and ``talos_ready``. ``gitops`` replaces
    ``gitops_export`` and ``gitops_release``. ``linkerd`` replaces ``linkerd_identity`` and ``linkerd_applications``.
    Each takes a ``step``. The playbooks, roles and variables are the same.
  - >-
    Modules - ``talos_import`` with a ``source`` replaces ``talos_adopt``, ``talos_import_talhelper`` and
    ``talos_import_topf``.
  - >-
    Modules - ``talos_credentials`` with ``admin_files: true`` replaces ``talos_client_configs``.
  - >-
    Modules - A task of ``cilium_bootstrap`` without ``state`` or ``wait`` now installs, repairs and updates Cilium as
    the inventory describes it, and fails if the cluster does not answer. Add ``state: rendered`` to a task that is only
    to render. A task with ``wait``, or with its own ``version``, ``values`` or ``tunnel``, still neither installs nor
    changes Cilium unless it has a ``state``.
  - >-
    Modules - The return value ``leads`` of ``talos_clusters`` is now ``delegates``.
  - >-
    Modules - ``talos_operation`` with a ``name`` replaces the modules ``talos_upgrade_plan``,
    ``talos_kubernetes_upgrade``, ``talos_contract_move``, ``talos_evacuation_plan``, ``talos_removal_plan``,
    ``talos_replace_disk``, ``talos_rotate``, ``talos_restore`` and ``talos_destroy``. ``talos_maintenance`` replaces
    ``talos_turn``, and ``talos_clusters`` with ``find_unknown`` replaces ``talos_strays``. The playbooks, roles and
    variables are the same.
