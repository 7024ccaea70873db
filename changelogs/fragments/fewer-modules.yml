---
breaking_changes:
  - >-
    Modules that were single steps of a role are merged. ``cni`` replaces ``cni_sync``, ``cni_objects``,
    ``cni_handover``, ``kube_proxy_switch``, ``talos_admission_guard`` and ``talos_ready``. ``gitops`` replaces
    ``gitops_export`` and ``gitops_release``. ``linkerd`` replaces ``linkerd_identity`` and ``linkerd_applications``.
    Each takes a ``step``. The playbooks, roles and variables are the same.
  - "``talos_import`` with a ``source`` replaces ``talos_adopt``, ``talos_import_talhelper`` and ``talos_import_topf``."
  - "``talos_credentials`` with ``admin_files: true`` replaces ``talos_client_configs``."
