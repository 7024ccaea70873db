"""A draft that says what a talhelper project says, proved by rendering it."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from ...._base.commands import command
from ...._base.errors import Problem, refuse_if_any
from ...._base.versions import Minor, Version
from ...._cluster.context import Context
from ...._cluster.programs import talosctls_of
from .. import proof
from ..drafts.draft import Draft, Host, as_name
from ..drafts.layout import Piece, at, piece
from ..drafts.parts import NOT_CARRIED
from ..drafts.sources import Sources, take_bundle
from ..request import Request, passed_on, required
from .fields import NodeFields
from .patches import Texts, without_unknown_keys
from .project import ImageFactory, Project, Talconfig

# talhelper's fields are settings of the main document, which later contracts reject.
NEWEST_CONTRACT = Minor(1, 13)


def draft_from_talhelper(context: Context, request: Request, sources: Sources) -> Draft:
    path = required(request.import_file, "talos_import_file", "talconfig.yaml")
    project = Project(path, sources, context.controller.environment)
    config, texts = project.talconfig(), Texts(project)
    texts.leftovers += (Problem(path, NOT_CARRIED) for path in config.undeclared())
    if config.worker.model_fields_set and all(node.control_plane for node in config.nodes):
        cause = "no node is a worker, so these settings are not carried over"
        texts.leftovers.append(Problem("worker", cause, "Write them as patches when you add a worker."))
    # talhelper's defaults for these move with its own version.
    version = required(config.talos_version or request.version, "talos_version", "VERSION, or set talosVersion")
    hint = "VERSION, or set kubernetesVersion"
    kubernetes = required(config.kubernetes_version or request.kubernetes_version, "talos_kubernetes_version", hint)
    talosctl = talosctls_of(context).for_import(version)
    contract = request.config_contract or _contract(talosctl.version, version, texts)
    variables = {**_cluster_variables(config, version, kubernetes, contract), **passed_on(context)}
    draft = Draft(variables, [], confidential=project.substitution.confidential, leftovers=texts.leftovers)

    own: dict[Host, Sequence[Piece]] = {}
    for index in range(len(config.nodes)):
        fields = NodeFields(config, index, texts, version, contract)
        own |= dict.fromkeys(fields.hosts(), tuple(fields.pieces()))
    draft.hosts = list(own)
    project.refuse_unset_variables()
    refuse_if_any([*texts.problems, *proof.host_problems(draft.hosts, "controlPlane: true"), *_disk_problems(draft)])
    first = list(_take_bundle(context, project, draft))
    if variables["talos_cluster_name"] != config.cluster_name:
        first += piece("clusterName", "cluster", [at("cluster.clusterName", config.cluster_name)])
    fixed = without_unknown_keys(talosctl, chain.from_iterable(own.values()), draft.leftovers)
    sequences = {
        host: [sources.marked(fixed.get(each, each)) for each in (*first, *pieces)] for host, pieces in own.items()
    }
    proof.complete(context, draft, sequences, "talhelper")
    return draft


def _contract(client: Version, version: Version, texts: Texts) -> Minor:
    """talhelper takes it from talosVersion."""
    contract = min(version.series, client.series, NEWEST_CONTRACT)
    if version.series > NEWEST_CONTRACT:
        reason = f"talhelper writes the documents of an alpha of {version.series}, which the release has changed"
        remedy = f"For a running cluster, use {command('adopt')}."
    else:
        reason, remedy = f"talosctl {client} cannot render it", f"Import again with talosctl {version.series}."
    if contract != version.series:
        cause = f"it is {contract}, and not talhelper's {version.series}, so the configs differ: {reason}"
        texts.leftovers.append(Problem("talos_config_contract", cause, remedy))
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
    path = project.bundle_file
    if path is None:
        remedy = "For a running cluster, save its bundle as secrets.yaml in the cluster folder."
        draft.leftovers.append(Problem("talsecret.yaml", "there is none beside the talconfig.yaml", remedy))
        return
    text = project.substitution.in_yaml(project.sources.read(path).text, str(path))
    project.refuse_unset_variables()
    yield from take_bundle(draft, text, path, project.sources, context.redactor)


def _disk_problems(draft: Draft) -> Iterator[Problem]:
    for host in draft.hosts:
        if not host.variables["talos_install_disk"]:
            yield Problem("installDisk", "it is required, or else installDiskSelector", hosts=(host.name,))
