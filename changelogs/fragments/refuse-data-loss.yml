---
breaking_changes:
  - >-
    Removal - The file ``out/destroyed`` does not tell which machines it speaks of. To finish a destruction that an
    earlier release began, name the wiped hosts that no longer answer in ``talos_confirm``.
  - >-
    Removal - ``remove`` refuses a node that has a PersistentVolume of any driver tied to it, a pod's own ``hostPath``,
    or files under ``/var`` or ``/opt`` that nothing accounts for. A rename refuses such a PersistentVolume too. Save
    the data, and add ``local_data`` to ``talos_allow``.
  - >-
    Removal - ``remove`` and ``destroy`` refuse a node with a data volume whose keys all have ``lockToState``, since it
    cannot be decrypted after the wipe. Save the data, and add ``local_data`` to ``talos_allow``.
  - >-
    Removal - ``destroy`` refuses a machine that has another certificate authority, since a stale bundle looks the same.
    If it is another cluster's, add its name to ``talos_confirm``.
  - >-
    Removal - A second run of ``destroy`` that reaches no machine at all needs the hosts in ``talos_confirm``, whatever
    an earlier run noted.
  - >-
    Removal - ``site`` refuses a new selector for a user volume with ``volumeType`` ``disk`` or for an existing volume,
    and a new ``volumeType``. Add ``local_data`` to ``talos_allow``, and apply the change with ``upgrade``.
  - >-
    Removal - ``remove`` refuses the control plane that the endpoint's DNS name alone points to. Move the endpoint
    first, or add ``downtime`` to ``talos_allow``.
bugfixes:
  - >-
    Removal - ``remove`` refuses a node with data in ``directory`` user volumes or local PersistentVolumes.
    ``local_data`` in ``talos_allow`` is the consent.
  - >-
    Removal - In ``destroy``, the note of an earlier destruction no longer counts for a cluster that was built on the
    same machines since, and every run that reaches the API saves a snapshot.
minor_changes:
  - >-
    Removal - ``remove`` and ``destroy`` return the data that the wipe destroys as ``lost``.
