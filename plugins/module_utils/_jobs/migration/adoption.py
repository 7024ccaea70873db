"""A draft that describes a running cluster, proved by planning with it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..._base.commands import command
from ..._base.errors import Problem, Refusal, collecting, refuse_if_any
from ..._base.parallel import CPU_WORKERS, in_parallel
from ..._base.versions import Minor, Version
from ..._base.yaml_text import dig, merged
from ..._clients.talos_api import TalosApi
from ..._clients.talosctl import ConfigRejected
from ..._cluster.configure.plan import pending_upgrades, plan_nodes
from ..._cluster.context import Context
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, observe_cluster
from ..._config import paths
from ..._config.compare import compare
from ..._config.image_choice import ADOPTED_IMAGE
from ..._config.patches.edits import Edit, as_patches, edits_between
from ..._talos.machine_config import CNI_MANIFEST_NAME, MAIN, MachineConfig
from .discovery import Discovery, Member, discover
from .drafts import running
from .drafts.draft import GROUPS, Draft, Host, as_name, group_folder, network_variables
from .drafts.texts import comment, holds_credentials, patch_text
from .proof import rehearse
from .request import Request, passed_on, required

OLDEST_CONTRACT = Minor(1, 2)

INSTALLER_IMAGES = ((MAIN, "machine", "install", "image"), ("UnattendedInstallConfig", "installer", "image"))
INSTALLER_REMARK = (
    "The image that the node's config named when it was adopted. Upgrades take theirs from talos_version and",
    "talos_schematic. You can delete this file at any time, and a reinstall asks you to.",
)


def draft_from_cluster(context: Context, request: Request) -> Draft:
    talosconfig = required(request.adopt_talosconfig, "talos_adopt_talosconfig", "~/.talos/config")
    found = discover(context, talosconfig, required(request.adopt_endpoint, "talos_adopt_endpoint", "ADDRESS"))
    kubernetes = _kubernetes_version(found)
    contract = request.config_contract or _contract(found, kubernetes)
    members = {_host(found, member, contract): member for member in found.members}
    variables = {**_cluster_variables(found, contract, kubernetes), **passed_on(context)}
    draft = Draft(variables, list(members), bundle=found.bundle, leftovers=[*found.leftovers, *_remarks(found)])

    session = rehearse(context, draft)
    state = observe_cluster(session, session.cluster.nodes)
    generated = _without_patches(session, state)
    live = {host: member.config for host, member in members.items()}
    if session.network.agent is not None:
        live = {host: _without_cni(config) for host, config in live.items()}
    draft.patches = patch_files({host: edits_between(generated[host.name], config) for host, config in live.items()})
    draft.leftovers += _what_a_plan_shows(session, state)
    return draft


def _kubernetes_version(found: Discovery) -> Version:
    """Return the newest version, since the inventory may never name one older than a node runs."""
    configured = [version for member in found.members for version in member.config.kubernetes_versions.values()]
    reported = (dig(node, "status", "nodeInfo", "kubeletVersion") for node in found.kubernetes_nodes.values())
    return max(configured or map(Version.parse, filter(None, reported)))


def _contract(found: Discovery, kubernetes: Version) -> Minor:
    """A config does not name its contract: it is the newest of those whose defaults need the fewest patches."""
    if found.record:
        return Version.parse(f"{found.record.contract}.0").series
    session, live = found.session, found.members[0].config
    oldest = min(member.machine.version for member in found.members)
    talosctl = session.talosctls.for_import(oldest)
    newest = min(talosctl.version.series, oldest.series)
    bundle, (name, endpoint) = session.bundle, running.cluster_identity(live)

    def distance(contract: Minor) -> float:
        # An old bundle lacks secrets that newer contracts need.
        with suppress(ConfigRejected):
            text = talosctl.generate_config(
                name=as_name(name),
                endpoint=endpoint,
                role="controlplane",
                bundle=bundle,
                contract=contract,
                kubernetes=kubernetes,
            )
            return len(edits_between(MachineConfig(text), live))
        return float("inf")

    candidates = [Minor(newest.major, minor) for minor in range(newest.minor, OLDEST_CONTRACT.minor - 1, -1)]
    distances = in_parallel(distance, candidates, CPU_WORKERS)
    return min(candidates, key=distances.__getitem__)


def _cluster_variables(found: Discovery, contract: Minor, kubernetes: Version) -> dict[str, Any]:
    controlplanes = [member.config for member in found.members if member.role == "controlplane"]
    name, endpoint = running.cluster_identity(controlplanes[0])
    record = found.record
    return {
        "talos_cluster_name": as_name(name),
        "talos_endpoint": endpoint,
        "talos_config_contract": str(contract),
        "talos_kubernetes_version": str(kubernetes),
        "talos_schedule_on_controlplanes": all(config.allows_workloads for config in controlplanes),
        **running.factory_variable([member.config for member in found.members]),
        **network_variables(controlplanes),
        **({"talos_cni": record.cni, "talos_kube_proxy": record.kube_proxy} if record else {}),
    }


def _host(found: Discovery, member: Member, contract: Minor) -> Host:
    machine, config = member.machine, member.config
    entries = found.record.nodes if found.record else {}
    recorded = (key for key, entry in entries.items() if entry.node_name == member.name)
    variables = {
        "ansible_host": machine.address,
        "talos_hostname": running.hostname_variable(config, contract),
        "talos_version": str(machine.version),
        "talos_install_disk": running.install_disk(config) or _system_disk(found.session.talos, member),
        **running.image_variables(machine, config),
    }
    return Host(as_name(next(recorded, member.name)), member.role, variables)


def _system_disk(talos: TalosApi, member: Member) -> str:
    if path := dig(talos.spec(member.machine.address, "systemdisk"), "devPath"):
        return str(path)
    raise Refusal(Problem("talos_install_disk", "the node has no system disk, as in a container").on(member.name))


def _remarks(found: Discovery) -> Iterator[Problem]:
    addresses = [member.machine.address for member in found.members]
    staged = found.session.talos.get_from_many(addresses[0], addresses, "machineconfig")
    for member in found.members:
        yield from (each.on(member.name) for each in running.upgrade_blockers(member.machine, member.config))
        configs = [MachineConfig(resource.spec) for resource in staged.get(member.machine.address, ())]
        if len(configs) > 1 and compare(configs[0], configs[1]):
            cause = "another config waits for the next boot, and only the active one was adopted"
            yield Problem("its config", cause, "Add the staged change as a patch.", (member.name,))
    if found.record and found.record.handover != "pending":
        cause = "Argo CD owns the CNI, and the values that it was given cannot be recovered"
        yield Problem("talos_gitops", cause, "Restate talos_cilium_values, then set this to argocd or flux.")


def _without_patches(session: Session, state: ClusterState) -> dict[str, MachineConfig]:
    problems: list[Problem] = []
    node_inputs = {node: state.inputs_of(node) for node in session.cluster.nodes if node in state.machines}
    rendered = session.renderer.render(replace(state.inputs, inline_cni=False), node_inputs, problems)
    # Problems with the generated defaults, such as their subnets, are ignored: the patches may still fix them.
    if lacking := [node.name for node in session.cluster.nodes if node not in rendered]:
        refuse_if_any(problems or [Problem("ansible_host", "it has stopped answering", "Run again.", tuple(lacking))])
    return {node.name: each.config for node, each in rendered.items()}


def _without_cni(config: MachineConfig) -> MachineConfig:
    """The preset renders this manifest. In a patch, it would outlive the hand-over and revert the CNI."""
    manifests = dig(config.main, "cluster", "inlineManifests", default=[])
    others = [each for each in manifests if each.get("name") != CNI_MANIFEST_NAME]
    trimmed = config.with_document(MAIN, merged(config.main, {"cluster": {"inlineManifests": others}}))
    return trimmed.with_document(f"KubeInlineManifestConfig/{CNI_MANIFEST_NAME}", {})


def _what_a_plan_shows(session: Session, state: ClusterState) -> list[Problem]:
    leftovers: list[Problem] = []
    with collecting(leftovers):
        for node, plan in plan_nodes(session, state, session.cluster.nodes).nodes.items():
            cause, remedy = (
                "it could not be reproduced, so the site playbook would change it",
                f"See {command('plan')}.",
            )
            leftovers += (Problem(paths.show(each.path), cause, remedy, (node.name,)) for each in plan.differences)
            leftovers += (
                Problem("the upgrade playbook", f"it would take the node from {step}", hosts=(node.name,))
                for step in pending_upgrades(session, plan)
            )
    return leftovers


def patch_files(edits: Mapping[Host, Sequence[Edit]]) -> dict[str, str]:
    """Return the patches by path. No two layers set the same value, so their order does not matter."""
    files: dict[str, list[Edit]] = defaultdict(list)
    for host, own in edits.items():
        for edit in own:
            listed = files[f"{_folder(edit, host, edits)}/{_file_name(edit)}"]
            if edit not in listed:
                listed.append(edit)
    return {path: _text(listed) for path, listed in sorted(files.items())}


def _folder(edit: Edit, host: Host, edits: Mapping[Host, Sequence[Edit]]) -> str:
    if edit.path in INSTALLER_IMAGES:
        return host.patch_folder
    for role in (None, *GROUPS):
        members = [each for each in edits if role in (None, each.role)]
        # One host alone cannot show what others would share with it: its address, for one, they must not.
        is_evidence = len(members) > 1 or (role is not None and edit.path[:2] == (MAIN, "cluster"))
        if host in members and is_evidence and all(edit in edits[each] for each in members):
            return group_folder(role)
    return host.patch_folder


def _file_name(edit: Edit) -> str:
    if edit.path in INSTALLER_IMAGES:
        return ADOPTED_IMAGE
    topic = as_name(edit.header.get("kind") or edit.path[1])
    # Apart, so that the rest can be committed as it is.
    return f"{topic}.secret.yaml" if holds_credentials(_text([edit])) else f"{topic}.yaml"


def _text(edits: Sequence[Edit]) -> str:
    remark = INSTALLER_REMARK if edits[0].path in INSTALLER_IMAGES else ()
    return comment(remark) + patch_text(as_patches(edits))
