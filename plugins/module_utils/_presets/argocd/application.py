"""Argo CD Applications.

Whatever is false or empty is left out, since Argo CD drops it when it stores a spec.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..._base.charts import Chart
from ..._base.yaml_text import Document
from ..._inventory.cluster import Cluster

API_VERSION = "argoproj.io/v1alpha1"
THIS_CLUSTER = "https://kubernetes.default.svc"


@dataclass(frozen=True)
class HelmRelease:
    """The one description from which both the bootstrap manifest and the Argo CD Application are made."""

    chart: Chart
    name: str
    namespace: str
    values: Document


def application(
    name: str,
    argocd_namespace: str,
    source: Document,
    namespace: str,
    *,
    ignore_differences: Sequence[Document] = (),
    namespace_labels: Mapping[str, str] | None = None,
    sync_options: Sequence[str] = (),
) -> Document:
    """It heals itself but never prunes, and has no finalizer: deleting it leaves what it installed running."""
    # Argo CD labels only a namespace that it may create.
    options = ["ServerSideApply=true", *(["CreateNamespace=true"] if namespace_labels else []), *sync_options]
    policy: Document = {"automated": {"selfHeal": True}, "syncOptions": list(dict.fromkeys(options))}
    if namespace_labels:
        policy["managedNamespaceMetadata"] = {"labels": dict(namespace_labels)}
    spec = {
        "project": "default",
        "source": source,
        "destination": {"server": THIS_CLUSTER, "namespace": namespace},
        "syncPolicy": policy,
    }
    return {
        "apiVersion": API_VERSION,
        "kind": "Application",
        "metadata": {"name": name, "namespace": argocd_namespace},
        "spec": {**spec, "ignoreDifferences": list(ignore_differences)} if ignore_differences else spec,
    }


def helm_application(
    release: HelmRelease,
    argocd_namespace: str,
    *,
    ignore_differences: Sequence[Document] = (),
    namespace_labels: Mapping[str, str] | None = None,
    sync_options: Sequence[str] = (),
) -> Document:
    """Named like the release."""
    source = {
        "repoURL": release.chart.repository,
        "chart": release.chart.name,
        "targetRevision": release.chart.version.bare,
        "helm": {"releaseName": release.name, **({"valuesObject": release.values} if release.values else {})},
    }
    return application(
        release.name,
        argocd_namespace,
        source,
        release.namespace,
        ignore_differences=ignore_differences,
        namespace_labels=namespace_labels,
        sync_options=sync_options,
    )


def root_application(cluster: Cluster) -> Document | None:
    """It applies the exported folder, itself included."""
    settings = cluster.settings
    if settings.gitops_repo is None:
        return None
    source = {
        "repoURL": settings.gitops_repo,
        "path": settings.gitops_path or f"clusters/{cluster.name}/gitops",
        "targetRevision": settings.gitops_revision,
    }
    root = application("root", settings.argocd_namespace, source, settings.argocd_namespace)
    # Applied server-side, a value that Git drops would stay in an Application that the collection created.
    del root["spec"]["syncPolicy"]["syncOptions"]
    return root
