"""Which wave each node of this run's rollout is in. A node's maintenance stores it, for other machines to read."""

import json

from ..._clients.files import write_if_changed
from ..._contracts.plan import Waves
from ..._inventory.cluster import Node
from ..session import Session

FILE = "waves"


def number_waves(session: Session, waves: Waves) -> None:
    numbers = {node.name: number for number, wave in enumerate(waves, 1) for node in wave}
    write_if_changed(session.run_file(FILE), json.dumps(numbers))


def wave_of(session: Session, node: Node) -> dict[str, int]:
    """Return the fields `wave` and `waves` of the node's maintenance. In a user's own play, both are 0."""
    file = session.run_file(FILE)
    numbers = json.loads(file.read_text()) if file.exists() else {}
    if node.name not in numbers:
        return {"wave": 0, "waves": 0}
    return {"wave": numbers[node.name], "waves": max(numbers.values())}
