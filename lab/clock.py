"""The lab's time: virtual on a `VirtualLoop`, and real anywhere else."""

from __future__ import annotations

import asyncio
import time
from datetime import UTC, datetime

from lab.memory.loop import VirtualLoop


def timestamp() -> float:
    """Return the Unix time."""
    loop = _virtual_loop()
    return loop.epoch + loop.time() if loop else time.time()


def now() -> datetime:
    return datetime.fromtimestamp(timestamp(), UTC)


def monotonic() -> float:
    loop = _virtual_loop()
    return loop.time() if loop else time.monotonic()


def _virtual_loop() -> VirtualLoop | None:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return None
    return loop if isinstance(loop, VirtualLoop) else None
