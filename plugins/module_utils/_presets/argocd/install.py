"""Argo CD's install, around the one task that runs helm: what comes before it, and what proves it."""

import json
import shlex
from collections.abc import Collection
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..._base.errors import Problem, Refusal, TalosError, refuse_if_any
from ..._base.versions import Version
from ..._base.yaml_text import Document, dig
from ..._clients.files import write_if_changed
from ..._clients.kubernetes import DEPLOYMENT, SECRET, Kind, Kubernetes
from ..._cluster.client_files import ensure_admin_files
from ..._cluster.session import Session
from ..._config.paths import leaves
from . import chart

STATEFUL_SET = Kind("apps/v1", "statefulsets")
# On the record while an install of ours is unproven. Anyone else's is left alone, in whatever state.
INSTALLING = "bronze.talos/installing-argocd"
HELM_RELEASE = "meta.helm.sh/release-name"
# Each of these would point helm at another cluster than the kubeconfig's.
REDIRECTIONS = (
    *(f"K8S_AUTH_{name}" for name in ("KUBECONFIG", "CONTEXT", "HOST", "API_KEY")),
    *(f"HELM_KUBE{name}" for name in ("CONTEXT", "APISERVER", "TOKEN", "CAFILE", "ASUSER")),
)


def is_present(session: Session) -> bool:
    wanted = session.settings.argocd_namespace
    found = {each["metadata"]["namespace"] for each in argocd_workloads(session.kubernetes, None, chart.CONTROLLER)}
    if found and wanted not in found:
        cause = f"Argo CD already runs in the namespace {min(found)}, and not in {wanted}"
        raise Refusal(Problem("talos_argocd_namespace", cause, f"Set it to {min(found)}."))
    return bool(found)


def is_due(session: Session, notes: Collection[str]) -> bool:
    """A release that was deployed is left alone even without its controller, since it holds somebody's values."""
    return (not is_present(session) or (INSTALLING in notes and _is_ours(session))) and not _is_deployed(session)


def kubernetes_core() -> Version | None:
    try:
        manifest = files("ansible_collections.kubernetes.core") / "MANIFEST.json"
    except ImportError:
        return None
    # A Git checkout has no manifest, and is taken to be recent.
    if not manifest.is_file():
        return chart.FIRST_CORE_FOR_HELM_4
    return Version.parse(json.loads(manifest.read_text())["collection_info"]["version"])


def prepare(session: Session) -> dict[str, Any]:
    """The arguments and the environment for kubernetes.core.helm, with no secret among them."""
    release = chart.argocd_release(session.settings)
    refuse_if_any(session.gitops.install_problems())
    archive = session.charts.archive(release.chart)
    if session.check_mode:
        return {}
    ensure_admin_files(session)
    session.records.note(INSTALLING, release.chart.version.bare)
    session.remember_charts()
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
    session.records.note(INSTALLING, None)


def values_file(session: Session) -> Path:
    return session.cluster.folder.out / "argocd-values.json"


def argocd_workloads(kubernetes: Kubernetes, namespace: str | None, labels: str) -> list[Document]:
    return [each for kind in (STATEFUL_SET, DEPLOYMENT) for each in kubernetes.find(kind, namespace, labels=labels)]


def _is_ours(session: Session) -> bool:
    controllers = argocd_workloads(session.kubernetes, session.settings.argocd_namespace, chart.CONTROLLER)
    return all(dig(each, "metadata", "annotations", HELM_RELEASE) == chart.RELEASE for each in controllers)


def _revisions(session: Session) -> list[Document]:
    return session.kubernetes.find(SECRET, session.settings.argocd_namespace, labels=f"owner=helm,name={chart.RELEASE}")


def _is_deployed(session: Session) -> bool:
    return any(each["metadata"]["labels"].get("status") == "deployed" for each in _revisions(session))


def _drop_release(session: Session) -> None:
    """helm would not touch a release that a killed run left pending, whereas a new install adopts its objects."""
    for each in _revisions(session):
        session.kubernetes.delete(SECRET, each["metadata"]["name"], session.settings.argocd_namespace)
