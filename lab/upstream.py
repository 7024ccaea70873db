"""Upstream's own schemas, which the lab prefers to its stand-ins when someone has supplied them."""

import os
from pathlib import Path


def upstream_file(name: str) -> Path | None:
    """The named file in the folder that TALOS_UPSTREAM_DATA names, if it is there."""
    beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data"
    path = Path(os.environ.get("TALOS_UPSTREAM_DATA") or beside_checkout).resolve() / name
    return path if path.is_file() else None
