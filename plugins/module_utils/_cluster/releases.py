"""Releases in the hands of the GitOps controller, or of another tool."""

from collections.abc import Iterator

from .._base.commands import again
from .._base.errors import Problem, Refusal
from .._base.workloads import WORKLOAD_KINDS, rollout_blocker
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import DEPLOYMENT, Kind, Kubernetes
from .._config.kubernetes.objects import pod_differences
from .._contracts.gitops import Ensured, GitOps, GitOpsRelease
from .._contracts.release import HelmRelease, Release
from .disruption.drain_rules import controller_of
from .objects import live_object
from .session import Session

STATEFUL_SET = Kind("apps/v1", "statefulsets")
# Only on what the collection itself created for a controller. The exported files lack it.
OUR_LABEL = {"app.kubernetes.io/managed-by": "bronze-talos"}
# Flux drives Helm, so its keys come before Helm's.
OWNER_KEYS = {
    # Its annotation, and for its other ways of tracking, its field managers.
    **dict.fromkeys(
        ("argocd.argoproj.io/tracking-id", "argocd-controller", "argocd-application-controller"), "Argo CD"
    ),
    "helm.toolkit.fluxcd.io/name": "Flux",
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "meta.helm.sh/release-name": "Helm",
}


def wording(gitops: GitOps, outcome: Ensured) -> str:
    return f"{gitops.name} is {outcome.value}" if outcome is Ensured.NO_CONTROLLER else outcome.value


def commit_reminder(session: Session, release: Release, gitops_release: GitOpsRelease) -> Problem:
    exported = session.cluster.folder.gitops / f"{release.name}.yaml"
    cause = "it differs from the inventory, and is not edited because your Git owns it"
    remedy = f"Commit {exported}, and run {again('site')} once {session.gitops.name} has it."
    return Problem(gitops_release.title, cause, remedy)


def sensed_apis(kubernetes: Kubernetes, release: HelmRelease) -> list[str]:
    """Return the kinds that the chart looks for and the cluster serves."""
    return [api for api in release.sensed_apis if kubernetes.serves(*api.rsplit("/", 1))]


def other_owner(gitops: GitOps, live: Document | None) -> str | None:
    """Say who manages an object, if that is neither Talos nor the collection."""
    keys = {**dig(live, "metadata", "labels", default={}), **dig(live, "metadata", "annotations", default={})}
    keys |= {each["manager"]: "" for each in dig(live, "metadata", "managedFields", default=())}
    owners = {gitops.tracking_keys[0]: gitops.name, **OWNER_KEYS}
    tool = next((owner for key, owner in owners.items() if key in keys), None)
    return tool or controller_of(live or {}).get("kind")


def served_apis(kubernetes: Kubernetes, release: HelmRelease) -> list[str]:
    """Return the APIs that a GitOps controller would tell the chart about."""
    groups = kubernetes.request("GET", "/apis")["groups"]
    return [each["groupVersion"] for group in groups for each in group["versions"]] + sensed_apis(kubernetes, release)


def adoption_differences(session: Session, running: list[Document], rendered: list[Document]) -> str | None:
    """Say how the pods would change if the controller applied what it renders."""
    live, predicted = [], []
    for each in rendered:
        if each["kind"] in (*WORKLOAD_KINDS, "ConfigMap") and (current := live_object(session.kubernetes, each)):
            live.append(current)
            predicted.append(session.kubernetes.apply(each, manager=session.gitops.field_manager, dry_run=True))
    # What it leaves out survives an apply, so the server's prediction alone would miss it.
    if lines := pod_differences(running, rendered) or pod_differences(live, predicted):
        return "\n    ".join(["it renders other pods than those that run (running -> rendered):", *lines])
    return None


def find_controllers(kubernetes: Kubernetes, labels: str, wanted: str, variable: str) -> list[Document]:
    found = workloads(kubernetes, None, labels)
    namespaces = {each["metadata"]["namespace"] for each in found}
    if namespaces and wanted not in namespaces:
        cause = f"the controller already runs in the namespace {min(namespaces)}, and not in {wanted}"
        raise Refusal(Problem(variable, cause, f"Set it to {min(namespaces)}."))
    return [each for each in found if each["metadata"]["namespace"] == wanted]


def workloads(kubernetes: Kubernetes, namespace: str | None, labels: str) -> list[Document]:
    return [each for kind in (STATEFUL_SET, DEPLOYMENT) for each in kubernetes.find(kind, namespace, labels=labels)]


def controller_blockers(kubernetes: Kubernetes, namespace: str, labels: str, *served: tuple[str, str]) -> Iterator[str]:
    for each in workloads(kubernetes, namespace, labels):
        if blocker := rollout_blocker(each, every_replica=True):
            yield blocker
    yield from (f"the API does not serve {kind}s" for version, kind in served if not kubernetes.serves(version, kind))
