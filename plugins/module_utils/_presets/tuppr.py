"""tuppr, which upgrades Talos and Kubernetes from inside the cluster, and knows nothing of our Lease.

The phases are those of `api/v1alpha1` in https://github.com/home-operations/tuppr, as of its release 0.5.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from http import HTTPStatus

from .._base.errors import Problem, Unreadable
from .._base.versions import Version
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import ApiError, Kind
from .._cluster.disruption.drain import CORDON
from .._cluster.disruption.drain_rules import full_name
from .._cluster.disruption.judging import wait_at_gate
from .._cluster.record.service import saved
from .._cluster.session import Session
from .._contracts.guard import Disruption, Guard

GROUP = "tuppr.home-operations.com"
API_VERSION = f"{GROUP}/v1alpha1"
KINDS = {"talosupgrades": "TalosUpgrade", "kubernetesupgrades": "KubernetesUpgrade"}
SUSPEND = f"{GROUP}/suspend"
JOB, ITS_JOBS = Kind("batch/v1", "jobs"), "app.kubernetes.io/part-of=tuppr"
# In any other phase it is running, also in one that we do not know. Without a phase, no controller has seen it.
AT_REST = ("", "Completed", "Failed", "MaintenanceWindow")
# It is in these before and between its nodes, and has none in hand.
BETWEEN_NODES = ("Pending", "HealthChecking")


@dataclass(frozen=True)
class Upgrade:
    kind: str
    resource: Document

    def __str__(self) -> str:
        return f"{self.kind} {self.resource['metadata']['name']}"

    @property
    def phase(self) -> str:
        return str(dig(self.resource, "status", "phase", default=""))

    @property
    def is_suspended(self) -> bool:
        """The annotation counts whatever its value is."""
        return SUSPEND in dig(self.resource, "metadata", "annotations", default={})

    @property
    def how_to_suspend(self) -> str:
        return f"`kubectl annotate {str(self).lower()} {SUSPEND}=true`"

    @property
    def how_to_fail(self) -> str:
        """tuppr's webhook rejects the annotation while its pod is down. It is not asked about the status."""
        status = '{"status":{"phase":"Failed"}}'
        return f"`kubectl patch {str(self).lower()} --subresource=status --type=merge --patch='{status}'`"


class TupprGuard(Guard):
    """It holds back only rolling work. A shutdown or a removal may be what a stuck upgrade needs."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def problems_with(self, disruption: Disruption) -> list[Problem]:
        try:
            if not disruption.is_rolling or not self._served:
                return []
            self._warn_of_contradictions(disruption)
            return list(self._problems(disruption))
        except Unreadable as error:
            return [Problem("tuppr", f"it cannot be read: {error}", "Run again when it answers.")]

    def admit(self, disruption: Disruption) -> None:
        if disruption.is_rolling:
            wait_at_gate(self._session, disruption.node, "tuppr to finish", partial(self._blockers, disruption))

    clear = admit

    @cached_property
    def _served(self) -> list[str]:
        """The plurals of those of its kinds that the cluster has."""
        try:
            resources = self._session.kubernetes.request("GET", f"/apis/{API_VERSION}")["resources"]
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return []
            raise
        return [each["name"] for each in resources if each["name"] in KINDS]

    def _upgrades(self) -> list[Upgrade]:
        find = self._session.kubernetes.find
        return [Upgrade(KINDS[plural], each) for plural in self._served for each in find(Kind(API_VERSION, plural))]

    def _blockers(self, disruption: Disruption) -> list[str]:
        return [str(each).rstrip(".") for each in self._problems(disruption)] if self._served else []

    def _problems(self, disruption: Disruption) -> Iterator[Problem]:
        records, nodes = self._session.records, disruption.nodes
        is_drained = bool(nodes) and all(saved(records, node.name, CORDON) is not None for node in nodes)
        jobs = self._session.kubernetes.find(JOB, labels=ITS_JOBS)
        return running_problems(self._upgrades(), jobs, is_drained=is_drained)

    def _warn_of_contradictions(self, disruption: Disruption) -> None:
        session = self._session
        if disruption.rolls_back_to:
            session.warn_all(contradictions(self._upgrades(), "Talos", disruption.rolls_back_to))
        elif disruption.reason == "upgrade":
            upgrades = self._upgrades()
            session.warn_all(contradictions(upgrades, "Talos", {node.settings.version for node in disruption.nodes}))
            session.warn_all(contradictions(upgrades, "Kubernetes", [session.settings.kubernetes_version]))


def contradictions(upgrades: Sequence[Upgrade], system: str, versions: Collection[Version]) -> Iterator[Problem]:
    """Even a completed upgrade begins again for a node that runs another version than its own."""
    for each in upgrades:
        its_version = dig(each.resource, "spec", system.lower(), "version")
        others = [str(version) for version in sorted(versions) if str(version) != its_version]
        if its_version and others and each.phase != "Failed" and not each.is_suspended:
            cause = f"{each} asks for {system} {its_version}, and will take the nodes that it selects to that version"
            yield Problem("tuppr", cause, f"Set it to {others[-1]}, or suspend it with {each.how_to_suspend}.")


def running_problems(upgrades: Sequence[Upgrade], jobs: Sequence[Document], *, is_drained: bool) -> Iterator[Problem]:
    """tuppr's health checks may be waiting for a node that we have drained, so that node does not wait for them."""
    harmless = (*AT_REST, *BETWEEN_NODES) if is_drained else AT_REST
    running = [each for each in upgrades if each.phase not in harmless and not each.is_suspended]
    for each in running:
        remedy = (
            f"Let it finish, or suspend it with {each.how_to_suspend}. "
            f"If tuppr itself is down, mark it as failed with {each.how_to_fail}."
        )
        yield Problem("tuppr", f"{each} is running, in the phase {each.phase}", remedy)
    if running:
        return
    # A suspension does not stop a Job that has begun.
    for job in jobs:
        if dig(job, "status", "active"):
            delete = f"kubectl delete job --namespace {job['metadata']['namespace']} {job['metadata']['name']}"
            remedy = f"Let it finish. If its pod is stuck, run `{delete}`."
            yield Problem("tuppr", f"its Job {full_name(job)} is still running", remedy)
