"""The stages of a Kubernetes upgrade, and the checks that need no cluster."""

from collections.abc import Iterator, Mapping

from ..._base.commands import command
from ..._base.errors import Problem
from ..._base.version_steps import kubernetes_step_problems
from ..._base.versions import Version
from ..._cluster.record.format import Record
from ..._talos.machine_config import Component

STATIC_PODS: tuple[Component, ...] = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
# Each is finished on all control planes first: KubePrism may send a new scheduler to any node's API server.
STAGES: dict[str, tuple[Component, ...]] = {
    "API servers": ("kube-apiserver",),
    "controller managers and schedulers": ("kube-controller-manager", "kube-scheduler"),
    "kube-proxy and manifests": ("kube-proxy",),
}
CONTROL_PLANE: tuple[Component, ...] = (*STATIC_PODS, "kube-proxy")


def behind(running: Mapping[Component, Version], components: tuple[Component, ...], target: Version) -> list[Component]:
    return [component for component in components if running.get(component, target) < target]


def step_problems(oldest: Mapping[str, Version], target: Version) -> Iterator[Problem]:
    """`oldest` has each node's oldest component."""
    for name, running in oldest.items():
        yield from (problem.on(name) for problem in kubernetes_step_problems(running, target))


def handover_problems(record: Record, controller: str) -> Iterator[Problem]:
    if record.handover not in ("pending", "done"):
        cause = f"the hand-over of the CNI to {controller} is begun but not finished"
        yield Problem("talos_kubernetes_version", cause, f"Run {command('site')} to finish it.")
