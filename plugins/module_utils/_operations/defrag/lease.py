"""The Lease of a run that has to work while etcd takes no writes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from ..._base.errors import Unreadable
from ..._clients.kubernetes import EtcdIsFull
from ..._cluster.session import Session, write_rules


def take_lease(session: Session) -> None:
    """Pass the whole write barrier from within a step that does not need the Lease."""
    with write_rules(needs_lease=True):
        session.before_write()


@contextmanager
def lease_if_possible(session: Session, *, is_full: bool) -> Iterator[None]:
    """Take the Lease if etcd lets us, and let the block write to machines either way.

    A claim reads the Lease before it writes, so another run's live Lease is a refusal even if etcd is full. If the
    API of a full etcd does not answer at all, no other run can pass its write barrier.
    """
    if is_full:
        with suppress(EtcdIsFull, Unreadable):
            take_lease(session)
    else:
        # An API server uses only its own node's member, so it is away for as long as that one is defragmented.
        with suppress(EtcdIsFull):
            session.wait("the Kubernetes API", partial(take_lease, session))
    with session.without_lease():
        yield
