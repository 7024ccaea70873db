"""A draft that says what a talhelper project says, proved by rendering it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from ..._base import yaml_text
from ..._base.errors import Problem, name_some, refuse_if_any
from ..._base.versions import Minor, Version
from ..._clients.talosctl import Talosctl
from ..._cluster.context import Context
from ..._cluster.session import Session
from ..._config import paths
from ..._config.basis import ClusterBasis, NodeBasis
from ..._config.compare import compare
from ..._inventory.cluster import Node
from ..._talos.bundle import Bundle
from ..._talos.machine_config import MachineConfig
from .drafts import old_key
from .drafts.draft import Draft, Host, as_name, network_variables
from .drafts.texts import Template
from .rehearsal import rehearse
from .request import Request, passed_on, required
from .talhelper import layout
from .talhelper.fields import NOT_CARRIED, NodeFields, at, piece
from .talhelper.layout import Piece
from .talhelper.patches import Texts
from .talhelper.project import Project, is_encrypted, sops_lookup
from .talhelper.schema import ImageFactory, Talconfig
from .talhelper.unknown_keys import without_unknown_keys

Sequences = Mapping[Host, Sequence[Piece]]

# talhelper's fields are settings of the main document, which later contracts reject.
NEWEST_CONTRACT = Minor(1, 13)


def draft_from_talhelper(context: Context, request: Request) -> Draft:
    project = Project(required(request.import_file, "talos_import_file", "talconfig.yaml"), context.controller)
    config, texts = project.talconfig(), Texts(project)
    texts.leftovers += (Problem(path, NOT_CARRIED) for path in config.undeclared())
    # talhelper's defaults for these move with its own version.
    version = required(config.talos_version or request.version, "talos_version", "VERSION, or set talosVersion")
    kubernetes = required(
        config.kubernetes_version or request.kubernetes_version,
        "talos_kubernetes_version",
        "VERSION, or set kubernetesVersion",
    )
    contract = request.config_contract or _contract(context, version, texts)
    variables = {**_cluster_variables(config, version, kubernetes, contract), **passed_on(context)}
    draft = Draft(variables, [], confidential=project.substitution.confidential, leftovers=texts.leftovers)

    own: dict[Host, Sequence[Piece]] = {}
    for index in range(len(config.nodes)):
        fields = NodeFields(config, index, texts, version, contract)
        own |= dict.fromkeys(fields.hosts(), tuple(fields.pieces()))
    draft.hosts = list(own)
    project.refuse_unset_variables()
    refuse_if_any([*texts.problems, *_host_problems(draft.hosts)])
    first = list(_take_bundle(context, project, draft))
    if variables["talos_cluster_name"] != config.cluster_name:
        first += piece("clusterName", "cluster", [at("cluster.clusterName", config.cluster_name)])
    talosctl = Talosctl(context.controller.environment)
    mended = without_unknown_keys(talosctl, chain.from_iterable(own.values()), draft.leftovers)
    sequences = {host: [*first, *(mended.get(each, each) for each in pieces)] for host, pieces in own.items()}

    controlplanes = _lay_out(rehearse(context, draft), draft, sequences)
    draft.variables |= network_variables(controlplanes) if controlplanes else _assumed_network(sequences)
    if any(path.endswith(".j2") for path in draft.patches):
        # A patch that could not be read may bring another CNI.
        draft.variables["talos_cni"] = "unmanaged"
    return draft


def _contract(context: Context, version: Version, texts: Texts) -> Minor:
    """talhelper takes it from talosVersion."""
    contract = min(version.series, Talosctl(context.controller.environment).version.series, NEWEST_CONTRACT)
    if contract != version.series:
        cause = (
            f"it is {contract}, the newest that can be converted with this talosctl; talhelper used {version.series}"
        )
        texts.leftovers.append(Problem("talos_config_contract", cause, "Check the result with plan.yml."))
    return contract


def _cluster_variables(config: Talconfig, version: Version, kubernetes: Version, contract: Minor) -> dict[str, Any]:
    factory, usual = config.image_factory, ImageFactory()
    is_usual = (factory.protocol, factory.registry_url) == (usual.protocol, usual.registry_url)
    schedules = config.allow_scheduling_on_masters or config.allow_scheduling_on_control_planes
    return {
        "talos_cluster_name": as_name(config.cluster_name),
        "talos_endpoint": config.endpoint,
        "talos_version": str(version),
        "talos_config_contract": str(contract),
        "talos_kubernetes_version": str(kubernetes),
        "talos_schedule_on_controlplanes": schedules,
        **({} if is_usual else {"talos_image_factory": f"{factory.protocol}://{factory.registry_url}"}),
        # It adds nothing to a config, so the first render shows what the project itself asks for.
        "talos_cni": "unmanaged",
    }


def _take_bundle(context: Context, project: Project, draft: Draft) -> Iterator[Piece]:
    """Gives the patch for an old encryption key, if there is one."""
    path = project.bundle_file
    if path is None:
        remedy = "For a running cluster, save its bundle as secrets.yaml in the cluster folder."
        draft.leftovers.append(Problem("talsecret.yaml", "there is none beside the talconfig.yaml", remedy))
        return
    text = project.read(path)
    if is_encrypted(text):
        yield from _look_bundle_up(draft, path, text)
        return
    text = project.substitution.in_yaml(text, str(path))
    project.refuse_unset_variables()
    bundle = Bundle.parse(text, str(path))
    context.redactor.learn(bundle.data)
    draft.bundle = old_key.with_one_key(text)
    key = yaml_text.dig(bundle.data, "secrets", old_key.IN_BUNDLE)
    yield from piece(old_key.IN_CONFIG, "cluster", [at(f"cluster.{old_key.IN_CONFIG}", key)])


def _look_bundle_up(draft: Draft, path: Path, encrypted: str) -> Iterator[Piece]:
    """SOPS leaves the names of keys readable."""
    lookup = sops_lookup(path)
    has_old, has_new = (f"{name}: ENC[" in encrypted for name in (old_key.IN_BUNDLE, old_key.NEWER_KEY))
    less_old = f" | from_yaml | combine({{'secrets': {{'{old_key.IN_BUNDLE}': ''}}}}, recursive=true)"
    draft.variables["talos_secrets"] = Template(f"{{{{ {lookup}{less_old if has_old and has_new else ''} }}}}")
    if has_old:
        patch = f"cluster:\n  {old_key.IN_CONFIG}: {{{{ ({lookup} | from_yaml).secrets.{old_key.IN_BUNDLE} }}}}\n"
        yield Piece(old_key.IN_CONFIG, "cluster", f"{old_key.IN_CONFIG}.yaml.j2", patch)


def _host_problems(hosts: Sequence[Host]) -> Iterator[Problem]:
    for name, times in Counter(host.name for host in hosts).items():
        if times > 1:
            yield Problem("nodes", f"{times} nodes have the hostname {name}", "Give each its own.")
    for host in hosts:
        if not host.variables["talos_install_disk"]:
            yield Problem("installDisk", "it is required, or else installDiskSelector", hosts=(host.name,))
    if not any(host.role == "controlplane" for host in hosts):
        yield Problem("nodes", "none is a control plane", "Set controlPlane: true on at least one.")


def _lay_out(session: Session, draft: Draft, sequences: Sequences) -> list[MachineConfig]:
    """Patches are shared as far as that renders what talhelper's order does. Gives the control planes' configs."""
    draft.patches = exact = layout.in_order(sequences)
    expected, problems = _render(session, {})
    is_complete = len(expected) == len(sequences)
    shared_problems = _share(session, draft, sequences, expected) if is_complete else None
    if shared_problems is None and layout.by_level(sequences) != exact:
        draft.patches = exact
        reason = "they only give the same in talhelper's order" if is_complete else "not every host can be rendered"
        remedy = "Move to group_patches/ those that can go first."
        draft.leftovers.append(Problem("patches", f"each host has its own copy of all, because {reason}", remedy))
    draft.leftovers += problems if shared_problems is None else shared_problems
    controlplanes = session.cluster.controlplanes
    return [expected[node] for node in controlplanes] if all(node in expected for node in controlplanes) else []


def _share(
    session: Session, draft: Draft, sequences: Sequences, expected: Mapping[Node, MachineConfig]
) -> list[Problem] | None:
    """The problems of the layout that it leaves in the draft, or None if none gives the expected configs."""
    contested: set[paths.Path] = set()
    while True:
        draft.patches = layout.by_level(sequences, contested)
        configs, problems = _render(session, expected)
        moved = {each.path for node in configs for each in compare(expected[node], configs[node])}
        if len(configs) < len(expected) or (moved and moved <= contested):
            return None
        if not moved:
            if contested:
                names = name_some(sorted(map(paths.show, contested)))
                session.say(f"their order matters, so each host has its own copy of the patches that set {names}")
            return problems
        contested |= moved


def _render(session: Session, valid: Mapping[Node, MachineConfig]) -> tuple[dict[Node, MachineConfig], list[Problem]]:
    problems: list[Problem] = []
    basis = ClusterBasis(session.settings.kube_proxy_mode, session.settings.kubernetes_version)
    rendered = session.renderer.render(basis, dict.fromkeys(session.cluster.nodes, NodeBasis()), problems, valid)
    return {node: each.config for node, each in rendered.items()}, problems


def _assumed_network(sequences: Sequences) -> dict[str, Any]:
    """For control planes that cannot be rendered. With `unmanaged`, neither variable changes a config."""
    patches = (patch for pieces in sequences.values() for each in pieces for patch in each.patches)
    is_replaced = any(yaml_text.dig(patch.data, "cluster", "proxy", "disabled") for patch in patches)
    return {"talos_kube_proxy": "replaced" if is_replaced else "enabled", "talos_argocd_enabled": False}
