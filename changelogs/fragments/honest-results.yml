---
breaking_changes:
  - >-
    The inventory may no longer set ``talos_confirm``, ``talos_confirm_*``, ``talos_nodes``, ``talos_rotate``,
    ``talos_snapshot`` or ``talos_verify``, nor overrides such as ``local_data``, ``wipe_data_disks``, ``install_disk``,
    ``dead_disks`` or ``api_down`` in ``talos_allow``. Remove them there, and give them with ``-e``, in a survey or in a
    play's ``vars``.
  - >-
    A run that takes several nodes down is refused while volumes use an unknown CSI driver. Add a gate with
    ``csi_driver`` (the manual has gates for Mayastor and LINSTOR), or list a driver that does not replicate across the
    nodes in ``talos_csi_ignore``.
  - A ``talos_window_end`` of the form ``HH:MM`` is refused if it is more than 12 hours ahead. Give the date too.
  - >-
    ``validate`` with ``talos_compare`` fails for a change or a version step that a running cluster would refuse. To keep
    its report in a failed job, copy the last step of ``examples/review/review.yml``.
  - A playbook that is started with ``--tags`` fails, where it used to do nothing. Leave the option out.
minor_changes:
  - A gate may read a ``path`` of the Kubernetes API, such as a Service's REST API through the proxy.
bugfixes:
  - >-
    ``shutdown`` fails if a machine stays on, as with a secrets bundle that the nodes do not trust. It also fails if no
    node answers, unless a run from the same cluster folder has switched the cluster off.
  - The Lease is renewed for as long as the run lives, also during hooks, Helm tasks and pauses.
  - The playbook ``replace_disk`` returns a node to service after a failed ``resume``.
  - The playbook ``validate`` compares an inventory outside the working directory, or says that it could not.
