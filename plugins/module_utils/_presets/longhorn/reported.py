"""What a public bug report may show of Longhorn."""

from ..._contracts.reported import CONDITIONS, Reported
from .api import kind
from .preset import NAMESPACE

NODE = """
    spec.allowScheduling spec.evictionRequested spec.disks.*.allowScheduling spec.disks.*.evictionRequested
    status.diskStatus.*.storageAvailable status.diskStatus.*.storageMaximum status.diskStatus.*.storageScheduled
    status.diskStatus.*.conditions.type status.diskStatus.*.conditions.status status.diskStatus.*.conditions.reason
"""
VOLUME = "spec.size spec.numberOfReplicas spec.dataEngine status.state status.robustness status.currentNodeID"
REPLICA = "spec.volumeName spec.nodeID spec.healthyAt spec.failedAt spec.evictionRequested status.currentState"
REPORTED = [
    Reported(kind("nodes"), NODE + CONDITIONS, namespace=NAMESPACE),
    Reported(kind("volumes"), VOLUME + CONDITIONS),
    Reported(kind("replicas"), REPLICA),
]
