breaking_changes:
  - remove - refuses a node that has a PersistentVolume of any driver tied to it, a pod's own ``hostPath``, or files under
    ``/var`` or ``/opt`` that nothing accounts for. A rename refuses such a PersistentVolume too. Save the data, and add
    ``local_data`` to ``talos_allow``.
  - remove, destroy - refuse a node with a data volume whose keys all have ``lockToState``, since it cannot be decrypted
    after the wipe. Save the data, and add ``local_data`` to ``talos_allow``.
  - destroy - refuses a machine that has another certificate authority, since a stale bundle looks the same. If it is
    another cluster's, add its name to ``talos_confirm``.
  - destroy - a second run that reaches no machine at all needs the hosts in ``talos_confirm``, whatever an earlier run noted.
  - site - refuses an install disk with any signature or partition, unless it holds an operating system. To erase it, add
    ``install_disk`` to ``talos_allow``.
  - site - refuses a new selector for a user volume with ``volumeType`` ``disk`` or for an existing volume, and a new
    ``volumeType``. Add ``local_data`` to ``talos_allow``, and apply the change with ``upgrade``.
  - remove - refuses the control plane that the endpoint's DNS name alone points to. Move the endpoint first, or add
    ``downtime`` to ``talos_allow``.
minor_changes:
  - plan, site - name the disk that each install erases, with its size, serial number and content.
  - talos_remove, talos_destroy - return the data that the wipe destroys as ``lost``.
bugfixes:
  - destroy - the note of an earlier destruction no longer counts for a cluster that was built on the same machines since, and every run
    that reaches the API saves a snapshot.
  - discover - no longer drafts a disk that holds Ceph, LVM, ZFS or other data as the install disk.
