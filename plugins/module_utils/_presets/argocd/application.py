"""Argo CD Applications.

Whatever is false or empty is left out, since Argo CD drops it when it stores a spec.
"""

from ..._base import yaml_text
from ..._base.yaml_text import Document
from ..._config.kubernetes.export import in_order
from ..._contracts.release import HelmRelease, PassedSource, Release
from ..._inventory.cluster import Cluster
from .variables import ArgoCdVariables

API_VERSION = "argoproj.io/v1alpha1"
THIS_CLUSTER = "https://kubernetes.default.svc"
PRE_DELETE = (
    "Deleting this Application runs the chart's uninstall hook, also with --cascade=orphan. "
    "To keep the software, first strip both pre-delete finalizers, and then delete it at once."
)


def application(release: Release, argocd_namespace: str) -> Document:
    """The Application heals but never prunes. It has no finalizer, so deleting it runs only pre-delete hooks."""
    policy: Document = {"automated": {"selfHeal": True}, "syncOptions": ["ServerSideApply=true"]}
    spec: Document = {
        "project": "default",
        "source": _helm_source(release) if isinstance(release, HelmRelease) else release.source,
        "destination": {"server": THIS_CLUSTER, "namespace": release.namespace},
        "syncPolicy": policy,
    }
    if isinstance(release, HelmRelease):
        if release.namespace_labels is not None:
            policy["syncOptions"].append("CreateNamespace=true")
        if release.namespace_labels:
            policy["managedNamespaceMetadata"] = {"labels": dict(release.namespace_labels)}
        # Argo CD knows no order among Applications, and by default gives up after five attempts.
        if release.after:
            policy["retry"] = {"limit": -1}
        # Without RespectIgnoreDifferences, so that a full sync renews what a chart makes anew, such as certificates.
        if release.volatile:
            spec["ignoreDifferences"] = list(release.volatile)
    metadata: Document = {"name": release.name, "namespace": argocd_namespace}
    if isinstance(release, HelmRelease) and release.uninstalls_on_delete:
        metadata["annotations"] = {"bronze.talos/before-you-delete": PRE_DELETE}
    return {"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": spec}


def title(application: Document) -> str:
    return f"Application {application['metadata']['namespace']}/{application['metadata']['name']}"


def _helm_source(release: HelmRelease) -> Document:
    # As text, since a null in valuesObject is lost in Argo CD's status and in a client-side apply.
    values = {"values": yaml_text.dump(in_order(release.values))} if release.values else {}
    return {
        "repoURL": release.chart.repository,
        "chart": release.chart.name,
        "targetRevision": release.chart.version.bare,
        "helm": {"releaseName": release.name, **values},
    }


def root_application(cluster: Cluster) -> Document | None:
    """The root Application applies the exported folder, itself included."""
    settings = cluster.settings
    if settings.gitops_repo is None:
        return None
    source = {"repoURL": settings.gitops_repo, "path": cluster.gitops_path, "targetRevision": settings.gitops_revision}
    namespace = ArgoCdVariables.of(settings).argocd_namespace
    root = application(PassedSource("root", namespace, source), namespace)
    # Applied server-side, a value that Git drops would stay in an Application that the collection created.
    del root["spec"]["syncPolicy"]["syncOptions"]
    return root
