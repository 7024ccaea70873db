"""Patches that only a later version knows wait for the step that brings that version."""

from collections.abc import Iterator, Mapping, Sequence

from ..._base.errors import Problem, name_some
from ..._base.versions import Version
from ..._cluster.configure.plan import NodePlan
from ..._cluster.route_pins import Pins
from ..._cluster.session import Session
from ..._config import paths
from ..._config.compare import ABSENT, Difference
from ..._config.impact import concerns
from ..._config.kubernetes.removed_settings import feature_gates
from ..._config.patches.introduced_in import release_needed
from ..._config.patches.origins import origins_of, touches
from ..._config.patches.patch import Patch
from ..._inventory.cluster import Node
from ..._talos.machine_config import COMPONENTS, MachineConfig

# The inventory's variables also change these.
FROM_VARIABLES = [paths.parse(each) for each in ("machine.install.image", "cluster.inlineManifests")]

# By host, the sources of patches.
Sources = Mapping[str, Sequence[str]]


def too_new_for_talos(session: Session, nodes: Sequence[Node], pins: Pins) -> Sources:
    """`session` has the inventory's Talos versions. A patch that not even those know is left to be refused."""
    found: dict[str, list[str]] = {}
    for node in nodes:
        wanted = node.settings.version.series
        pinned = Version.parse(pins.talos[node.name]).series if node.name in pins.talos else wanted
        for patch in session.patch_files.for_node(node):
            keys = [path for path, _ in paths.leaves(patch.data)]
            needed = release_needed(patch.target, keys, pinned)
            if needed and needed <= wanted:
                found.setdefault(node.name, []).append(patch.origin.source)
    return found


def with_new_feature_gates(plan: NodePlan) -> list[str]:
    """Nothing tells which Kubernetes first had a gate, and a component exits on one that it does not know."""
    if plan.machine.config is None:
        return []
    running = {name for _, name in _gates(plan.machine.config)}
    added = (path for path, name in _gates(plan.rendered.config) if name not in running)
    return [origin.source for path in added for origin in origins_of(path, plan.rendered.patches)]


def _gates(config: MachineConfig) -> Iterator[tuple[paths.Path, str]]:
    for component in COMPONENTS:
        if config.runs(component):
            yield from ((path, name) for path, name, _ in feature_gates(config, component))


def joined(*several: Sources) -> Sources:
    hosts = {host for sources in several for host, own in sources.items() if own}
    return {host: sorted({each for sources in several for each in sources.get(host, ())}) for host in sorted(hosts)}


def loss_problems(session: Session, plan: NodePlan, sources: Sequence[str]) -> Iterator[Problem]:
    """`plan` is for the running versions, without the patches from these sources. `session` still has them."""
    patches = session.patch_files.for_node(session.cluster.node(plan.node.name))
    held_back = [patch for patch in patches if patch.origin.source in sources]
    if held_back and (lost := [each for each in plan.differences if _may_be_for_lack_of(held_back, each)]):
        names = name_some([paths.show(each.path) for each in lost])
        cause = f"it has to wait for a later step of the route, and without it the node's {names} would change"
        remedy = "Put what is new in a patch of its own, and leave all other settings as they are until the route ends."
        yield Problem(name_some(sources), cause, remedy, (plan.node.name,))


def _may_be_for_lack_of(patches: Sequence[Patch], difference: Difference) -> bool:
    """A default that they delete would come back. They may also replace a setting, in another place of the config."""
    if any(touches(patch, difference.path) for patch in patches):
        return True
    return difference.before is not ABSENT and not concerns(difference, FROM_VARIABLES)
