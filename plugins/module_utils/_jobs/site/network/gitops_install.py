"""The GitOps controller's install, around the one task that runs helm: what comes before it, and what proves it."""

import json
import shlex
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from ...._base.errors import Problem, TalosError, refuse_if_any
from ...._base.yaml_text import Document, dig
from ...._clients.files import write_if_changed
from ...._clients.kubernetes import SECRET
from ...._cluster.client_files import ensure_admin_files, helm_kubeconfig, remove_helm_kubeconfig
from ...._cluster.session import Session
from ...._config.paths import leaves
from ...._contracts.plan import Step
from ...._engine.runner import run_steps
from .state import Outcome

INSTALL_CONTROLLER = "install-gitops-controller"
# On the record: `due` from the controller's install until the cluster has had a root, and then `created`.
ROOT = "bronze.talos/gitops-root"
HELM_RELEASE = "meta.helm.sh/release-name"
# Each of these would point helm at another cluster than the kubeconfig's.
REDIRECTIONS = (
    *(f"K8S_AUTH_{name}" for name in ("KUBECONFIG", "CONTEXT", "HOST", "API_KEY")),
    *(f"HELM_KUBE{name}" for name in ("CONTEXT", "APISERVER", "TOKEN", "CAFILE", "ASUSER")),
)


def prepare_if_due(session: Session) -> dict[str, Any]:
    """Return the module's result. If helm must run, it has the arguments and environment for kubernetes.core.helm."""
    if not session.gitops.is_enabled:
        return {"deferred": []}
    is_unproven = _installing(session) in session.records.journal()
    if not _is_due(session, is_unproven):
        # An earlier run may have been killed between helm and its proof, or the user has installed it since.
        if is_unproven:
            run_steps(session, Step("", partial(_conclude, session)))
        return {"deferred": []}
    if reason := session.gitops.scheduling_blocker():
        return Outcome(deferred=(reason,)).report(session, f"the install of {session.gitops.name}")
    return {"changed": True, "deferred": [], **_prepare(session)}


def verify(session: Session, helm_said: str) -> None:
    _remove_helm_files(session)
    if not _is_deployed(session):
        # helm may quote any of the values.
        session.redactor.learn_values(str(value) for _, value in leaves(session.gitops.own_release().values))
        said = " ".join(session.redactor.mask(helm_said.partition("stderr:")[2] or helm_said).split())
        raise TalosError(f"helm did not install {session.gitops.name}: {said} The next run starts the install afresh.")
    _conclude(session)


def install_problems(session: Session) -> Iterator[Problem]:
    """Say why this machine could not install the controller. Raise if helm is missing."""
    session.helm.version()
    try:
        import_module("ansible_collections.kubernetes.core")
    except ImportError:
        cause = f"the collection that installs {session.gitops.name} was not found"
        yield Problem("kubernetes.core", cause, "Run: ansible-galaxy collection install kubernetes.core")


def _prepare(session: Session) -> dict[str, Any]:
    """The result holds no secret, and is empty in check mode."""
    release = session.gitops.own_release()
    refuse_if_any(install_problems(session))
    archive = session.charts.archive(release.chart)
    arguments: dict[str, Any] = {}

    def prepare() -> None:
        ensure_admin_files(session)
        session.records.write_journal(_installing(session), {"version": release.chart.version.bare})
        session.records.annotate(ROOT, "due")
        session.remember_charts()
        _drop_release(session)
        write_if_changed(_values_file(session), json.dumps(release.values))
        session.before_write()
        arguments.update(_helm_arguments(session, archive))

    run_steps(session, Step("", prepare, id=INSTALL_CONTROLLER))
    return arguments


def _helm_arguments(session: Session, archive: Path) -> dict[str, Any]:
    release = session.gitops.own_release()
    return {
        "helm": {
            # The module joins these into one command line.
            "binary_path": shlex.quote(session.helm.program.path),
            "values_files": [shlex.quote(str(_values_file(session)))],
            "chart_ref": str(archive),
            "release_name": release.name,
            "release_namespace": release.namespace,
            "timeout": f"{session.settings.wait_timeout}s",
        },
        "helm_environment": {
            **dict.fromkeys(REDIRECTIONS, ""),
            # Given as an option, the admin's key would be copied to a temporary file.
            "KUBECONFIG": helm_kubeconfig(session),
            "KUBECACHEDIR": str(session.run_file("kube-cache")),
            "HELM_DRIVER": "secret",
        },
    }


def _conclude(session: Session) -> None:
    _remove_helm_files(session)
    session.records.write_journal(_installing(session), None)


def _remove_helm_files(session: Session) -> None:
    _values_file(session).unlink(missing_ok=True)
    remove_helm_kubeconfig(session)


def _installing(session: Session) -> str:
    """The journal has this entry while an install of ours is unproven. Anyone else's is left alone."""
    return f"install_{session.gitops.own_release().name}"


def _values_file(session: Session) -> Path:
    return session.cluster.folder.out / f"{session.gitops.own_release().name}-values.json"


def _is_due(session: Session, is_unproven: bool) -> bool:
    """A release that was deployed is left alone even without its controller, since it holds somebody's values."""
    controllers, name = session.gitops.controllers(), session.gitops.own_release().name
    is_ours = is_unproven and all(dig(each, "metadata", "annotations", HELM_RELEASE) == name for each in controllers)
    return (not controllers or is_ours) and not _is_deployed(session)


def _revisions(session: Session) -> list[Document]:
    release = session.gitops.own_release()
    return session.kubernetes.find(SECRET, release.namespace, labels=f"owner=helm,name={release.name}")


def _is_deployed(session: Session) -> bool:
    return any(each["metadata"]["labels"].get("status") == "deployed" for each in _revisions(session))


def _drop_release(session: Session) -> None:
    """helm would not touch a release that a killed run left pending, whereas a new install adopts its objects."""
    for each in _revisions(session):
        session.kubernetes.delete(SECRET, each["metadata"]["name"], each["metadata"]["namespace"])
