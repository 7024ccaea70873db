"""The session with which a diagnosis reads."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..._base.errors import TalosError
from ..._base.waiting import Judge, Seen, wait_for
from ..._clients.bounded_transport import BoundedTransport
from ..._clients.kubernetes import Kubernetes
from ..._clients.transport import Transport
from ..._inventory.cluster import Node
from ..session import Session

# What a run has opened or signed already. During a rotation, the files may no longer say the same.
SHARED = ("bundle", "talos_identity", "kubernetes_identity")


class ReadingSession(Session):
    """It has all the cluster's nodes and the credentials of `session`, never waits, and ends by a deadline."""

    transport: BoundedTransport

    def __init__(self, session: Session, nodes: Sequence[Node], seconds: float) -> None:
        known: Sequence[Node] = ()
        with suppress(TalosError):
            known = session.all_nodes()
        by_name = {node.name: node for node in (*known, *session.cluster.nodes, *nodes)}
        # The deadline of an earlier reading must not end this one.
        self._unbounded: Transport = session._unbounded if isinstance(session, ReadingSession) else session.transport
        super().__init__(
            replace(session.cluster, nodes=tuple(by_name.values())),
            session.presets,
            session.controller,
            BoundedTransport(self._unbounded, seconds),
            session.redactor,
            session.check_mode,
            credentials="throwaway",
            warn=session.warn,
            patch_files=lambda *_: session.patch_files,
        )
        self.talosctls, self.uses_given_credentials = session.talosctls, session.uses_given_credentials
        vars(self).update({name: value for name, value in vars(session).items() if name in SHARED})

    def use_api_servers(self, ready: Sequence[str]) -> None:
        """Ask only these API servers from now on, since each of the others might cost a timeout."""
        identity = self.kubernetes_identity
        self.kubernetes = Kubernetes(self.transport, ready[0], lambda: ready, identity, self.before_write)

    def wait(self, what: str, look: Callable[[], Seen], judge: Judge | None = None, **_: Any) -> Seen:
        return wait_for(what, look, 0, self.say, judge=judge)
