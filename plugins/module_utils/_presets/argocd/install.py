"""Argo CD's install, around the one task that runs helm: what comes before it, and what proves it."""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from ..._base.errors import Problem, Refusal, TalosError, refuse_if_any
from ..._base.versions import Version
from ..._base.workloads import condition
from ..._base.yaml_text import Document, dig
from ..._clients.files import write_if_changed
from ..._clients.kubernetes import DEPLOYMENT, NODE, POD, SECRET, Kind
from ..._cluster.client_files import ensure_admin_files
from ..._cluster.session import Session
from ..._config.paths import leaves
from ..._jobs.site.network.state import CniState, annotate_record, remember_charts
from ..cni.rollout import rollout_blocker
from . import chart as argocd
from .delivery import serves_applications

STATEFUL_SET = Kind("apps/v1", "statefulsets")
# On the record while an install of ours is unproven. Anyone else's is left alone, in whatever state.
INSTALLING = "bronze.talos/installing-argocd"
HELM_RELEASE = "meta.helm.sh/release-name"
# The scheduler tries a pod again within this time once a node has room.
SCHEDULER_BACKOFF = timedelta(seconds=15)
# Each of these would point helm at another cluster than the kubeconfig's.
REDIRECTIONS = (
    *(f"K8S_AUTH_{name}" for name in ("KUBECONFIG", "CONTEXT", "HOST", "API_KEY")),
    *(f"HELM_KUBE{name}" for name in ("CONTEXT", "APISERVER", "TOKEN", "CAFILE", "ASUSER")),
)


def is_present(session: Session) -> bool:
    wanted = session.settings.argocd_namespace
    found = {each["metadata"]["namespace"] for each in _workloads(session, None, argocd.CONTROLLER)}
    if found and wanted not in found:
        cause = f"Argo CD already runs in the namespace {min(found)}, and not in {wanted}"
        raise Refusal(Problem("talos_argocd_namespace", cause, f"Set it to {min(found)}."))
    return bool(found)


def is_due(session: Session, state: CniState) -> bool:
    """A release that was deployed is left alone even without its controller, since it holds somebody's values."""
    return (not is_present(session) or (INSTALLING in state.notes and _is_ours(session))) and not _is_deployed(session)


def lack_of_room(session: Session) -> str | None:
    has_room = argocd.has_room(session.kubernetes.find(NODE), session.settings.argocd_values)
    return None if has_room else "no node can run Argo CD's pods yet"


def prepare(session: Session, kubernetes_core: Version | None) -> dict[str, Any]:
    """The arguments and the environment for kubernetes.core.helm, with no secret among them."""
    release = argocd.argocd_release(session.settings)
    refuse_if_any(argocd.installer_problems(session.helm.version(), kubernetes_core))
    archive = session.charts.archive(release.chart)
    if session.check_mode:
        return {}
    ensure_admin_files(session)
    annotate_record(session, INSTALLING, release.chart.version.bare)
    remember_charts(session)
    _drop_release(session)
    write_if_changed(values_file(session), json.dumps(release.values))
    session.before_write()
    return {
        "helm": {
            # The module joins these into one command line.
            "binary_path": shlex.quote(session.helm.program.path),
            "values_files": [shlex.quote(str(values_file(session)))],
            "chart_ref": str(archive),
            "release_name": release.name,
            "release_namespace": release.namespace,
            "timeout": f"{session.settings.wait_timeout}s",
        },
        "helm_environment": {
            **dict.fromkeys(REDIRECTIONS, ""),
            # Given as an option, the admin's key would be copied to a temporary file.
            "KUBECONFIG": str(session.cluster.folder.out / "kubeconfig"),
            "KUBECACHEDIR": str(session.run_file("kube-cache")),
            "HELM_DRIVER": "secret",
        },
    }


def verify(session: Session, helm_said: str) -> None:
    values_file(session).unlink(missing_ok=True)
    if not _is_deployed(session):
        # helm may quote any of the values.
        session.redactor.learn_values(str(value) for _, value in leaves(session.settings.argocd_values))
        said = session.redactor.mask(helm_said.partition("stderr:")[2] or helm_said)
        raise TalosError(
            f"helm did not install Argo CD: {' '.join(said.split())} The next run starts the install afresh."
        )
    conclude(session)


def conclude(session: Session) -> None:
    values_file(session).unlink(missing_ok=True)
    annotate_record(session, INSTALLING, None)


def values_file(session: Session) -> Path:
    return session.cluster.folder.out / "argocd-values.json"


def readiness_blockers(session: Session) -> Iterator[str]:
    workloads = _workloads(session, session.settings.argocd_namespace, argocd.PODS)
    yield from filter(None, (rollout_blocker(each, every_replica=True) for each in workloads))
    if not serves_applications(session):
        yield "the API does not serve Applications"


def stranded_pods(session: Session, namespace: str, labels: str) -> Iterator[str]:
    """The pods for which the scheduler has found no node, although it has had the time."""
    for pod in session.kubernetes.find(POD, namespace, labels=labels, fields="status.phase=Pending"):
        scheduled = condition(pod, "PodScheduled")
        if scheduled.get("reason") == "Unschedulable":
            changes = [scheduled, *(condition(node, "Ready") for node in session.kubernetes.find(NODE))]
            if session.kubernetes.now() - max(_changed_at(changes)) > SCHEDULER_BACKOFF:
                yield f"pod {namespace}/{pod['metadata']['name']} cannot be scheduled ({scheduled.get('message')})"


def _changed_at(conditions: list[Document]) -> Iterator[datetime]:
    for each in conditions:
        with suppress(KeyError):
            yield datetime.fromisoformat(each["lastTransitionTime"])


def _workloads(session: Session, namespace: str | None, labels: str) -> list[Document]:
    return [
        each for kind in (STATEFUL_SET, DEPLOYMENT) for each in session.kubernetes.find(kind, namespace, labels=labels)
    ]


def _is_ours(session: Session) -> bool:
    controllers = _workloads(session, session.settings.argocd_namespace, argocd.CONTROLLER)
    return all(dig(each, "metadata", "annotations", HELM_RELEASE) == argocd.RELEASE for each in controllers)


def _revisions(session: Session) -> list[Document]:
    return session.kubernetes.find(
        SECRET, session.settings.argocd_namespace, labels=f"owner=helm,name={argocd.RELEASE}"
    )


def _is_deployed(session: Session) -> bool:
    return any(each["metadata"]["labels"].get("status") == "deployed" for each in _revisions(session))


def _drop_release(session: Session) -> None:
    """helm would not touch a release that a killed run left pending, whereas a new install adopts its objects."""
    for each in _revisions(session):
        session.before_write()
        session.kubernetes.delete(SECRET, each["metadata"]["name"], session.settings.argocd_namespace)
