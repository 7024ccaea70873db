"""What a public bug report may show of Rook."""

from ..._clients.kubernetes import Kind
from ..._contracts.reported import CONDITIONS, Reported
from .observed import API_VERSION
from .preset import NAMESPACE

CLUSTER = """
    status.phase status.message status.version.version status.ceph.health status.ceph.lastChecked
    status.ceph.details.*.severity status.ceph.details.*.message status.ceph.capacity.*
"""
REPORTED = [
    Reported(Kind(API_VERSION, "cephclusters"), CLUSTER + CONDITIONS, "spec.cephConfig", namespace=NAMESPACE),
    Reported(Kind(API_VERSION, "cephblockpools"), "spec.failureDomain spec.replicated.size status.phase"),
]
