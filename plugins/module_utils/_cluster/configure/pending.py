"""The journal's entry for what is left to do once a node has its config, when no comparison can show that any more."""

from dataclasses import asdict, dataclass, field

from ..._config.follow_ups import FollowUps
from ..record.format import Journal, node_key
from ..record.store import Records


@dataclass(frozen=True)
class Pending:
    pods: list[str] = field(default_factory=list)
    # By manifest and object: a digest of what Talos rendered before the change.
    digests: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def follow_ups(self) -> FollowUps:
        return FollowUps(frozenset(self.pods), frozenset(self.digests))


def pending_for(journal: Journal, host: str) -> Pending:
    saved = journal.get(_name(host), {})
    return Pending(saved.get("pods", []), saved.get("digests", {}))


def write_pending(records: Records, host: str, pending: Pending | None) -> None:
    records.write_journal(_name(host), asdict(pending) if pending else None)


def _name(host: str) -> str:
    return f"follow_up.{node_key(host)}"
