---
minor_changes:
  - >-
    ``upgrade`` and ``rollback`` refuse a withdrawn release of Talos, and steps that are known to break this cluster, such as
    Talos 1.13.8 with ``iscsi-tools``. ``site`` does the same for a step of Cilium. ``untested`` in ``talos_allow`` lets them
    pass with a warning.
  - A Talos or Kubernetes that is newer than the collection's tables passes with ``untested``, which only the step to it needs.
  - An upgrade by tuppr that is running blocks whatever takes nodes through their maintenance.
bugfixes:
  - A cluster whose Kubernetes is too old for its Cilium can upgrade Kubernetes without ``untested``.
  - >-
    ``site`` refuses a machine that has booted a Talos which does not support the cluster's Kubernetes before it changes
    anything. It used to fail at that machine's install.
  - A node whose new image is installed already is finished even if its registry no longer has that image.
