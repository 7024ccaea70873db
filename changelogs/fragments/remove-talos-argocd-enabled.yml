---
breaking_changes:
  - >-
    Inventory - ``talos_argocd_enabled`` is gone, and a run that sets it is refused. Before you upgrade, replace
    ``talos_argocd_enabled: false`` with ``talos_gitops: none``. If it is true, or ``talos_gitops`` is set, delete it.
    ``adopt`` and the importers wrote it into their inventories.
