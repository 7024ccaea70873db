"""The etcd snapshot that upgrade.yml saves before a roll, for a user's own play."""

from ..._cluster.etcd.backup import back_up
from ..._cluster.session import Session
from ..._inventory.cluster import Node


def snapshot_before_upgrade(session: Session, node: Node) -> None:
    """Save one before the run's first control plane is upgraded. Control planes go one at a time."""
    saved = session.run_file("upgrade-snapshot")
    if node.is_controlplane and not saved.exists():
        back_up(session)
        saved.touch()
