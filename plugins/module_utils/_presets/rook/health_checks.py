"""Which of Ceph's health checks have no bearing on stopping a node.

Ceph leaves a muted check out of its overall health, and Rook lists the check without saying that it is muted. So
HEALTH_OK alone proves nothing.
"""

from ..._base.yaml_text import Document, dig
from .observed import LEVELS, Ceph

# Ceph raises these while it accepts `aes` keys, which the CSI drivers need on kernels before Linux 7.0.
KEY_TYPE_WARNINGS = (
    "AUTH_INSECURE_CLIENT_KEY_TYPE",
    "AUTH_INSECURE_KEYS_ALLOWED",
    "AUTH_INSECURE_KEYS_CREATABLE",
    "AUTH_INSECURE_ROTATING_SERVICE_KEY_TYPE",
)
DOMAIN_DOWN = {f"OSD_{level.upper()}_DOWN" for level in LEVELS}
# These say that data lacks a copy or cannot get one, or that a daemon has no stand-in. Rook's mutes are sticky, so one
# that was set for a harmless cause also hides a later and worse one.
DATA_AT_RISK = {
    *("PG_AVAILABILITY", "PG_DEGRADED", "PG_DAMAGED", "PG_RECOVERY_FULL", "PG_BACKFILL_FULL", "OBJECT_UNFOUND"),
    *("OSD_DOWN", "OSD_ROOT_DOWN", *DOMAIN_DOWN, "OSD_BACKFILLFULL", "OSD_FLAGS", "OSDMAP_FLAGS", "TOO_FEW_OSDS"),
    *("POOL_NO_REDUNDANCY", "MON_DOWN", "FS_DEGRADED", "MDS_INSUFFICIENT_STANDBY"),
    # Without a manager, the state of the placement groups is stale.
    "MGR_DOWN",
}


def muted_codes(ceph: Ceph) -> set[str]:
    """Return the raised checks that the CephCluster mutes. Under HEALTH_OK all are muted, if only by hand."""
    raised = set(dig(ceph.status, "details", default={}))
    return raised if ceph.status.get("health") == "HEALTH_OK" else raised & set(ceph.mutes)


def harmless_codes(ceph: Ceph) -> set[str]:
    muted = (code for code in muted_codes(ceph) if not _puts_data_at_risk(code, ceph.status["details"][code]))
    return {*KEY_TYPE_WARNINGS, *muted}


def _puts_data_at_risk(code: str, check: Document) -> bool:
    return code in DATA_AT_RISK or (check.get("severity") == "HEALTH_ERR" and not code.startswith("AUTH_"))
