---
breaking_changes:
  - >-
    ``talos_argocd_enabled`` is gone, and a run that sets it is refused. Before you upgrade, replace
    ``talos_argocd_enabled: false`` with ``talos_gitops: none``. If it is true, or ``talos_gitops`` is set, delete it.
    ``adopt`` and the importers wrote it into their inventories.
  - talosctl 1.13.0 to 1.13.6 and the 1.14 alphas are refused. Install 1.13.7 or later.
  - The collection needs ``kubernetes.core`` 6.4.0 or later.
bugfixes:
  - A SOPS file that was saved as UTF-16 is recognised as encrypted by ``validate`` too.
