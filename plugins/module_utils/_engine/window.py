"""The maintenance window, which `talos_window_end` closes."""

from .._cluster.disruption.holds import is_held_back
from .._cluster.disruption.window_end import window_has_closed
from .._cluster.session import Session

__all__ = ["warn_of_closed_window", "window_has_closed"]


def warn_of_closed_window(session: Session, left: str) -> None:
    is_held_back(session, left)
