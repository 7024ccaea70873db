---
minor_changes:
  - >-
    GitOps - ``site`` applies the manifests in the cluster folder's ``bootstrap/``, plain, templated or encrypted, after
    the CNI and before the GitOps controller. ``plan`` and ``validate`` check them.
  - >-
    GitOps - With ``talos_gitops_repo``, ``site`` creates the root Application or Kustomization, and reports whether the
    controller can read the repository. A running cluster without a root gets one only with ``talos_gitops_root: true``,
    or once ``bootstrap/`` has its Git credential. Set ``talos_gitops_root: false`` to build a cluster without one.
breaking_changes:
  - >-
    GitOps - The name ``bootstrap/`` in the cluster folder is now taken. If you keep other files in a folder of that
    name, rename it before you run ``site``, which would apply its manifests.
