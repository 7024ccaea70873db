---
minor_changes:
  - >-
    Nodes and etcd members that the inventory lacks are named, and ``remove`` can take them.
    A Kubernetes upgrade is refused while a control plane is among them.
  - >-
    ``evacuate`` judges all named nodes together first (module ``talos_evacuation_plan``). A control plane gives up
    etcd's leadership, and a second one needs ``downtime``.
  - A changed inline manifest is applied to its objects, unless another owner has them.
  - >-
    ``plan`` counts a node that is out of service, an etcd alarm and a taint that keeps Longhorn away as differences,
    and warns of changes that a running node only stores.
  - "``remove --check`` and ``restore --check`` say what they would move, wipe and restore."
  - A run on the same machine no longer waits for the Lease of one that was killed.
  - >-
    A chart version without a built-in pin no longer needs its digest. It is checked against the repository's index,
    and the cluster record keeps the digest.
bugfixes:
  - >-
    A host that was renamed in the inventory keeps its machine's entry in the record, so that ``remove`` no longer
    wipes it without an evacuation. Records with two entries for one machine are repaired.
  - >-
    A change of a Node's name is now made by ``upgrade``, which empties and deletes the old Node. ``site`` made it live,
    which could fault a volume.
  - >-
    ``remove`` refuses a node with data in ``directory`` user volumes or local PersistentVolumes. ``local_data`` in
    ``talos_allow`` is the consent.
  - A task no longer goes on writing after its run was killed.
  - A new ``talos_endpoint`` must answer as the cluster.
  - An extension that leaves ``talos_extensions`` leaves the image, with ``drop_extensions``.
  - >-
    A running Cilium is judged before a Kubernetes upgrade whoever owns it. ``untested`` in ``talos_allow`` lets a pair
    pass that is not known to be tested.
  - "``backup`` works while etcd has an alarm."
  - A name in a module's ``nodes`` that the inventory lacks is refused.
  - With ``downtime``, a node whose kubelet is down can be rebooted.
  - A Python library that is too old is named, with the version needed.
