"""Checking a draft with the code that will later read it from disk, and laying out an import's patches."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from ..._base import yaml_text
from ..._base.controller import Controller
from ..._base.errors import Problem, certain, name_some
from ..._cluster.context import Context
from ..._cluster.session import Session
from ..._config import paths
from ..._config.compare import compare
from ..._config.patches.files import PatchFiles
from ..._config.patches.patch import Origin, Patch, parse_patches
from ..._config.render import ClusterInputs, IgnoredTag, NodeInputs, Rendered
from ..._config.user_files import UserFiles
from ..._inventory.cluster import Cluster, Node
from ..._inventory.hosts import load_clusters
from ..._talos.machine_config import MachineConfig
from .drafts import layout
from .drafts.draft import Draft, Host, network_variables
from .drafts.images import IMAGE_VARIABLES, variables_for_image
from .drafts.layout import Piece

# From a template's text and a host's name. Ansible cannot do it, since it does not know these hosts yet.
Render = Callable[[str, str], str]

Sequences = Mapping[Host, Sequence[Piece]]


class _DraftPatches(PatchFiles):
    """The draft's patches as they are at each render."""

    def __init__(
        self, draft: Draft, render: Render | None, cluster: Cluster, controller: Controller, files: UserFiles
    ) -> None:
        super().__init__(cluster, controller, files)
        self._draft, self._render = draft, render

    def for_node(self, node: Node) -> list[Patch]:
        patches: list[Patch] = []
        for folder, layer in self._layers(node).items():
            for path, text in sorted(self._draft.patches.items()):
                if self._folder.root.joinpath(path).parent == folder:
                    rendered = certain(self._render)(text, node.name) if path.endswith(".j2") else text
                    patches += parse_patches(Origin(layer, path), rendered)
        return patches


def rehearse(
    context: Context, draft: Draft, warn: Callable[[Problem], None] | None = None, render: Render | None = None
) -> Session:
    """Open a session on the draft, in check mode. If the draft has no secrets bundle, a throw-away one is used."""
    # The cluster's own folder may not exist yet, and nothing is read from this one.
    folder = context.controller.scratch
    unwritten = {"talos_cluster_dir": str(folder), "talos_secrets": draft.bundle}
    if context.host_proxy:
        unwritten["talos_proxy"] = context.host_proxy.secret_url
    hosts = draft.inventory_hosts(unwritten)
    [cluster] = load_clusters(hosts, context.presets.schema)
    return context.open(cluster, check_mode=True, warn=warn, patch_files=partial(_DraftPatches, draft, render))


def host_problems(hosts: Sequence[Host], controlplane_setting: str) -> Iterator[Problem]:
    for name, times in Counter(host.name for host in hosts).items():
        if times > 1:
            yield Problem("nodes", f"{times} nodes have the hostname {name}", "Give each its own.")
    if not any(host.role == "controlplane" for host in hosts):
        yield Problem("nodes", "none is a control plane", f"Set {controlplane_setting} on at least one.")


def complete(context: Context, draft: Draft, sequences: Sequences, tool: str, render: Render | None = None) -> None:
    """Give the draft its patches, and the variables that only its configs tell."""
    _lay_out(rehearse(context, draft, lambda _: None, render), draft, sequences, tool)
    # Only now do the files have the names that a message may give.
    warnings: list[Problem] = []
    session = rehearse(context, draft, warnings.append, render)
    rendered, problems = _render(session, {})
    draft.leftovers += [*problems, *(each for each in warnings if isinstance(each, IgnoredTag))]
    for warning in dict.fromkeys(each for each in warnings if not isinstance(each, IgnoredTag)):
        context.controller.warn(str(warning))
    for host in draft.hosts:
        if (node := session.cluster.node(host.name)) in rendered:
            remarks = _follow_patched_image(session, host, node, rendered[node])
            draft.leftovers += (each.on(host.name) for each in remarks)
    controlplanes = [rendered[node].config for node in session.cluster.controlplanes if node in rendered]
    is_known = len(controlplanes) == len(session.cluster.controlplanes)
    draft.variables |= network_variables(controlplanes) if is_known else _assumed_network(sequences)
    if is_known and not draft.variables["talos_schedule_on_controlplanes"]:
        _follow_patched_scheduling(draft, controlplanes)


def _follow_patched_scheduling(draft: Draft, controlplanes: Sequence[MachineConfig]) -> None:
    """Checks and presets take from the variable whether control planes run workloads."""
    if all(yaml_text.dig(each.main, "cluster", "allowSchedulingOnControlPlanes") for each in controlplanes):
        draft.variables["talos_schedule_on_controlplanes"] = True
    elif any(each.allows_workloads for each in controlplanes if "KubeNodeConfig" in each.documents):
        # Talos fails on the second deletion of a key, so the variable cannot be set beside the patch.
        cause = "it is false, although a patch takes the control planes' taint away"
        remedy = "Set it to true, and take that deletion out of the patch."
        draft.leftovers.append(Problem("talos_schedule_on_controlplanes", cause, remedy))


def _follow_patched_image(session: Session, host: Host, node: Node, rendered: Rendered) -> Iterator[Problem]:
    """Upgrades take their image from the variables alone."""
    image = rendered.config.installer or rendered.image.reference
    if image == rendered.image.reference:
        return
    registry = urlsplit(session.settings.image_factory).netloc
    variables, remarks = variables_for_image(image, registry, node.settings.version)
    for name in IMAGE_VARIABLES:
        host.variables.pop(name, None)
    host.variables.update(variables)
    cause = "a patch sets it. The inventory now names the same image, and upgrades follow only the inventory"
    has_document = "UnattendedInstallConfig" in rendered.config.documents
    subject = "UnattendedInstallConfig.installer.image" if has_document else "machine.install.image"
    yield from [*remarks, Problem(subject, cause, "Take it out of the patch.")]


def _lay_out(session: Session, draft: Draft, sequences: Sequences, tool: str) -> None:
    """Share patches between hosts as far as the configs stay the same as in the other tool's order."""
    draft.patches = exact = layout.in_order(sequences)
    expected, _ = _render(session, {})
    is_complete = len(expected) == len(sequences)
    if not (is_complete and _share(session, draft, sequences, expected)) and layout.by_level(sequences) != exact:
        draft.patches = exact
        reason = f"they only give the same in {tool}'s order" if is_complete else "not every host can be rendered"
        remedy = "Move to group_patches/ those that can go first."
        draft.leftovers.append(Problem("patches", f"each host has its own copy of all, because {reason}", remedy))


def _share(session: Session, draft: Draft, sequences: Sequences, expected: Mapping[Node, Rendered]) -> bool:
    """Try shared layouts in the draft, and return whether one gives the expected configs."""
    contested: set[paths.Path] = set()
    while True:
        draft.patches = layout.by_level(sequences, contested)
        found, _ = _render(session, expected)
        moved = {each.path for node in found for each in compare(expected[node].config, found[node].config)}
        if len(found) < len(expected) or (moved and moved <= contested):
            return False
        if not moved:
            if contested:
                names = name_some(sorted(map(paths.show, contested)))
                session.say(f"their order matters, so each host has its own copy of the patches that set {names}")
            return True
        contested |= moved


def _render(session: Session, valid: Mapping[Node, Rendered]) -> tuple[dict[Node, Rendered], list[Problem]]:
    problems: list[Problem] = []
    inputs = ClusterInputs(session.settings.kube_proxy_mode, session.settings.kubernetes_version)
    nodes = dict.fromkeys(session.cluster.nodes, NodeInputs())
    accepted = {node: each.config for node, each in valid.items()}
    return session.renderer.render(inputs, nodes, problems, accepted), problems


def _assumed_network(sequences: Sequences) -> dict[str, Any]:
    """Guess for control planes that cannot be rendered. With `unmanaged`, neither variable changes a config."""
    patches = (patch for pieces in sequences.values() for each in pieces for patch in each.patches)
    is_replaced = any(map(_disables_kube_proxy, patches))
    return {"talos_kube_proxy": "replaced" if is_replaced else "enabled", "talos_gitops": "none"}


def _disables_kube_proxy(patch: Patch) -> bool:
    if patch.target == "KubeProxyConfig":
        return yaml_text.dig(patch.data, "enabled") is False
    return bool(yaml_text.dig(patch.data, "cluster", "proxy", "disabled"))
