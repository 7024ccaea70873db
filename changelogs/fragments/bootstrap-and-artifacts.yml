---
minor_changes:
  - >-
    ``site`` applies the manifests in the cluster folder's ``bootstrap/``, plain, templated or encrypted, after the CNI
    and before the GitOps controller. ``plan`` and ``validate`` check them.
  - >-
    With ``talos_gitops_repo``, ``site`` creates the root Application or Kustomization, and reports whether the
    controller can read the repository. A running cluster without a root gets one only with ``talos_gitops_root: true``,
    or once ``bootstrap/`` has its Git credential. Set ``talos_gitops_root: false`` to build a cluster without one.
  - >-
    The playbook ``artifacts`` lists the images, charts and clients that a site without internet must mirror, and each
    schematic's ISO and PXE address. ``talos_architecture`` chooses the media.
breaking_changes:
  - >-
    The name ``bootstrap/`` in the cluster folder is now taken. If you keep other files in a folder of that name, rename
    it before you run ``site``, which would apply its manifests.
