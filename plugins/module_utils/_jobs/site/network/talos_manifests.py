"""Talos's bootstrap manifests: giving control planes a new set, and making Talos forget what has left it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...._base.commands import again, command
from ...._base.errors import name_some
from ...._base.references import Reference
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import CONFIG_MAP, FIELD_MANAGER, Kubernetes
from ...._clients.talos_api import TalosApi
from ...._cluster.configure.converge import converge
from ...._cluster.configure.plan import Action, ConfigPlan, plan_nodes
from ...._cluster.objects import live_object
from ...._cluster.session import Session
from ...._cluster.state import observe_cluster
from ...._contracts.plan import Step
from ...._engine.operation import Operation
from ...._inventory.cluster import Node

INVENTORY = ("talos-bootstrap-manifests-inventory", "kube-system")
INVENTORY_ANNOTATION = "config.k8s.io/owning-inventory"
# While one of these shares a field with the GitOps controller, no change of values can remove that field.
BOOTSTRAP_MANAGERS = ("talos", "talosctl", FIELD_MANAGER)


def rendered_objects(talos: TalosApi, address: str, manifest: str) -> list[Document]:
    """Return what this control plane has rendered from its config, such as the manifest `10-kube-proxy`."""
    return list(talos.spec(address, "manifests", manifest) or [])


def left_out(session: Session, targets: Sequence[Node]) -> Iterator[str]:
    if missing := [node.name for node in session.cluster.controlplanes if node not in targets]:
        yield f"it changes every control plane, and this run leaves out {name_some(missing)}"


def plan_with(session: Session, nodes: Sequence[Node], **inputs: Any) -> ConfigPlan:
    state = observe_cluster(session, nodes)
    return plan_nodes(session, state, nodes, inputs=replace(state.inputs, **inputs))


def held_back(plan: ConfigPlan) -> Iterator[str]:
    """Name the control planes that cannot take their config now."""
    yield from (f"{node.name} is {reason}" for node, reason in plan.skipped.items() if node.is_controlplane)
    for node, each in plan.nodes.items():
        if node.is_controlplane and each.action is Action.WAIT:
            yield f"{node.name} waits for a reboot, which {command('upgrade')} does"
        elif node.is_controlplane and each.action is Action.INSTALL:
            yield f"{node.name} is not installed yet"


def configure_controlplanes(session: Session, plan: ConfigPlan) -> None:
    for node, each in plan.nodes.items():
        if node.is_controlplane:
            converge(session, plan.state, each)


def report_controlplanes(operation: Operation, plan: ConfigPlan) -> Step:
    """Return the step that follows `configure_controlplanes`, and names those that it changed in the result."""
    changed = [node.name for node, each in plan.nodes.items() if node.is_controlplane and each.has_work]
    return Step.check(partial(operation.returned.update, changed_hosts=changed))


def wait_until_dropped(session: Session, manifest: str) -> None:
    """A control plane that still renders the objects would create or list them again."""

    def holders() -> Iterator[str]:
        for node in session.cluster.controlplanes:
            if rendered_objects(session.talos, node.address, manifest):
                yield f"{node.name} still has it"

    session.wait(f"Talos to drop the manifest {manifest}", holders, left=f"Run {again('site')}.")


def forget(kubernetes: Kubernetes, references: Iterable[Reference]) -> None:
    """From Talos 1.13 on, `talosctl upgrade-k8s` deletes what the inventory lists and the config lacks."""
    keys = {key for reference in references for key in reference.inventory_keys}
    if listed := keys & set(dig(kubernetes.get(CONFIG_MAP, *INVENTORY), "data", default={})):
        kubernetes.merge(CONFIG_MAP, *INVENTORY, {"data": dict.fromkeys(listed)})


def release_fields(session: Session, references: Iterable[Reference]) -> bool:
    """Leave to the GitOps controller alone the objects that it has applied. Return whether any changed."""
    edit = partial(_released, session.gitops.field_manager)
    due = [each for each in sorted(references) if edit(live_object(session.kubernetes, each.stub))]
    if not session.check_mode:
        for reference in due:
            session.kubernetes.update(*session.kubernetes.locate(reference.stub), edit)
    return bool(due)


def _released(controller: str, live: Document | None) -> Document | None:
    if live is None:
        return None
    metadata = dict(live["metadata"])
    kept = [each for each in metadata.get("managedFields", []) if each["manager"] not in BOOTSTRAP_MANAGERS]
    if any(each["manager"] == controller for each in kept):
        metadata["managedFields"] = kept
    if INVENTORY_ANNOTATION in (annotations := metadata.get("annotations", {})):
        metadata["annotations"] = {key: value for key, value in annotations.items() if key != INVENTORY_ANNOTATION}
    return None if metadata == live["metadata"] else {**live, "metadata": metadata}
