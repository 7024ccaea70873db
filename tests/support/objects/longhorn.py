"""Longhorn's resources as its API shows them, for tests without a cluster."""

from ansible_collections.bronze.talos.plugins.module_utils._presets.longhorn.observed import Longhorn

GIB = 2**30
STAMP = "2026-01-01T00:00:00Z"
REPLICA_STATES = {
    "healthy": {"healthyAt": STAMP},
    "failed": {"healthyAt": STAMP, "failedAt": STAMP},
    "rebuilding": {},
}


def _conditions(**holding):
    return [
        {"type": name, "status": str(holds), "reason": "" if holds else "Broken"} for name, holds in holding.items()
    ]


def _named(name, **fields):
    return {"metadata": {"name": name, "namespace": "longhorn-system"}, **fields}


class Objects:
    def __init__(self, *nodes, **settings):
        self.nodes, self.volumes, self.replicas, self.managers = {}, [], [], []
        self.attachments = []
        self.settings = {name.replace("_", "-"): value for name, value in settings.items()}
        for name in nodes:
            self.node(name).disk(name)

    def node(self, name, *, ready=True, cordoned=False, zone="", manager=True, **spec):
        status = {"zone": zone, "diskStatus": {}, "conditions": _conditions(Ready=ready, Schedulable=not cordoned)}
        self.nodes[name] = _named(name, spec={"allowScheduling": True, "disks": {}, **spec}, status=status)
        if manager:
            self.managers.append({"spec": {"nodeID": name}, "status": {"currentState": "running"}})
        return self

    def disk(self, node, *, size=100, ready=True, **spec):
        own = self.nodes[node]
        name = f"{node}-{len(own['spec']['disks'])}"
        own["spec"]["disks"][name] = {"path": "/var/mnt/longhorn", "allowScheduling": True, **spec}
        own["status"]["diskStatus"][name] = {
            "diskUUID": name,
            "storageMaximum": size * GIB,
            "storageAvailable": size * GIB,
            "storageScheduled": 0,
            "scheduledReplica": {},
            "conditions": _conditions(Ready=ready, Schedulable=ready),
        }
        return self

    def volume(self, name, replicas, *, on="", size=1, used=0, status=None, **spec):
        """`replicas` is like `w1 w2:failed`. `on` is the node that the volume is attached to."""
        places = [each.partition(":")[::2] for each in replicas.split()]
        volume = _named(
            name,
            spec={"size": str(size * GIB), "numberOfReplicas": len(places), "nodeID": on, **spec},
            status={"state": "attached" if on else "detached", "currentNodeID": on, "actualSize": used * GIB}
            | (status or {}),
        )
        self.volumes.append(volume)
        for node, state in places:
            self.replica(volume, node, f"{node}-0", state or "healthy")
        return self

    def ticket(self, volume, kind, node):
        self.attachments.append(_named(volume, spec={"attachmentTickets": {kind: {"type": kind, "nodeID": node}}}))
        return self

    def replica(self, volume, node, disk, state="healthy"):
        name, size = f"r{len(self.replicas)}", volume["spec"]["size"]
        spec = {"volumeName": volume["metadata"]["name"], "volumeSize": size, "nodeID": node, "diskID": disk}
        self.replicas.append(_named(name, spec=spec | REPLICA_STATES[state]))
        status = self.nodes[node]["status"]["diskStatus"][disk]
        status["scheduledReplica"][name] = int(size)
        status["storageScheduled"] += int(size)
        status["storageAvailable"] -= volume["status"]["actualSize"]

    def read(self):
        return Longhorn.of(
            {
                "nodes": list(self.nodes.values()),
                "volumes": self.volumes,
                "replicas": self.replicas,
                "instancemanagers": self.managers,
                "engines": [],
                "volumeattachments": self.attachments,
                "settings": [_named(name, value=value) for name, value in self.settings.items()],
            }
        )
