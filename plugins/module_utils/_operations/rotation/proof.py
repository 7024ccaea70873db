"""The end of a rotation: the old credentials are tried, and every Secret is read."""

from collections.abc import Iterator
from functools import partial

from ..._base.errors import Problem, name_some
from ..._clients.handshake import ETCD_PORT, listens
from ..._clients.kubernetes import CONFIG_MAP
from ..._cluster.machines.observe import observe
from ..._config.compare import compare
from ..._engine.node_health import count_secrets
from ..._inventory.cluster import Node
from .credentials import CREDENTIALS, can_try, trial_blockers
from .edits import Levels, edited, final_levels
from .objects import AUTHORITIES, SYSTEM, published_old_authorities
from .progress import RUN_AGAIN, Rotation

LEFT = f"The rotation is not finished. {RUN_AGAIN}"


def prove(rotation: Rotation) -> list[str]:
    """Wait until the old credentials are refused, and return what was proven, in sentences."""
    session, levels = rotation.session, final_levels(rotation.bundles.secrets)
    controlplanes = [node for node in rotation.nodes if node.is_controlplane]
    old = rotation.bundles.old
    tried = {part: level for part, level in levels.items() if part in CREDENTIALS and can_try(old, part)}
    if "etcd_ca" in tried:
        closed = tuple(each.name for each in controlplanes if not listens(session.transport, each.address, ETCD_PORT))
        if closed:
            cause = "its port does not answer this machine, so the old CA was not tried there"
            session.warn(Problem("etcd", cause, hosts=closed))
            del tried["etcd_ca"]
    for node in rotation.nodes:
        blockers = partial(_node_blockers, rotation, node, levels, tried)
        session.wait(f"{node.name} to refuse the old secrets", blockers, left=LEFT)

    def published() -> Iterator[str]:
        live = session.kubernetes.get(CONFIG_MAP, AUTHORITIES, SYSTEM)
        return (f"{key} of {AUTHORITIES} has it" for key, *_ in published_old_authorities(rotation, live))

    session.wait("the aggregated APIs to lose the old CA", published, left=LEFT)
    for node in controlplanes:
        read = partial(count_secrets, session, node)
        count = session.read_with_retries(f"{node.name} to read every Secret", read, left=LEFT)
    shown = [
        f"The old {CREDENTIALS[part]} is refused, and the new one accepted, by "
        f"{name_some([node.name for node in (rotation.nodes if part == 'talos_ca' else controlplanes)])}."
        for part in tried
    ]
    if others := [part for part in levels if part not in tried]:
        shown.append(f"Not tried, but gone from every node's config: the old {', '.join(others)}.")
    return [*shown, f"Each API server reads all {count} Secrets."]


def _node_blockers(rotation: Rotation, node: Node, levels: Levels, tried: Levels) -> Iterator[str]:
    machine = observe(rotation.session, node)
    configs = [each for each in (machine.config, machine.staged) if each]
    if not configs or any(compare(each, edited(each, rotation.bundles, levels)) for each in configs):
        yield "its config has not only the new secrets"
    yield from trial_blockers(rotation.session, rotation.bundles, node, tried)
