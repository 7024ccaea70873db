"""The VIP's election, as Talos's VIP operator holds it in etcd. The health of an API server plays no part in it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lab.talos.machine import Machine

# etcd keeps the key of a candidate that did not resign until its lease expires, which really takes 60 seconds.
LEASE_SECONDS = 10.0


@dataclass(eq=False)
class _Key:
    machine: Machine
    boot_id: str
    pod_status_losses: int
    # Set while nobody renews its lease.
    expiry: asyncio.TimerHandle | None = None


class Election:
    """A queue of keys in the order of their creation. The first one's machine holds the VIP."""

    def __init__(self, changed: Callable[[Machine], None]) -> None:
        self._changed = changed
        self._queue: list[_Key] = []

    @property
    def holder(self) -> Machine | None:
        """Nobody holds the VIP while the first key is that of a machine which has lost etcd."""
        if self._queue and not self._queue[0].expiry:
            return self._queue[0].machine
        return None

    def clear(self) -> None:
        for key in list(self._queue):
            self._drop(key)

    def follow(self, members: Sequence[Machine]) -> None:
        """`members` are the control planes with a healthy etcd."""
        for key in list(self._queue):
            self._follow_key(key, members)
        for machine in members:
            if machine.boot.is_stopping_pods or any(key.machine is machine and not key.expiry for key in self._queue):
                continue
            # A candidate needs a new lease and a new key, and a full etcd gives neither.
            if machine.etcd and machine.etcd.ring.is_full:
                continue
            # A machine that finds its own name in the lead resigns from that earlier election.
            if self._queue and self._queue[0].machine is machine:
                self._drop(self._queue[0])
            self._queue.append(_Key(machine, machine.boot_id, machine.boot.pod_status_losses))

    def _follow_key(self, key: _Key, members: Sequence[Machine]) -> None:
        machine = key.machine
        if machine not in members or machine.boot_id != key.boot_id:
            key.expiry = key.expiry or asyncio.get_running_loop().call_later(LEASE_SECONDS, self._expire, key)
            return
        if key.expiry:
            key.expiry.cancel()
            key.expiry = None
        # Only the holder minds that the status of its API server's pod is destroyed.
        has_lost_status = key.pod_status_losses != machine.boot.pod_status_losses
        key.pod_status_losses = machine.boot.pod_status_losses
        if machine.boot.is_stopping_pods or (has_lost_status and key is self._queue[0]):
            self._drop(key)

    def _expire(self, key: _Key) -> None:
        self._drop(key)
        self._changed(key.machine)

    def _drop(self, key: _Key) -> None:
        self._queue.remove(key)
        if key.expiry:
            key.expiry.cancel()
