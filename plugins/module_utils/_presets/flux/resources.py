"""A release as Flux's objects, which are both applied and exported."""

import re

from ..._base import yaml_text
from ..._base.errors import Problem, Refusal
from ..._base.yaml_text import Document, dig
from ..._contracts.release import HelmRelease, PassedSource, Release
from ..._inventory.cluster import Cluster
from .variables import FluxVariables

HELM_API, SOURCE_API = "helm.toolkit.fluxcd.io/v2", "source.toolkit.fluxcd.io/v1"
KEEP = {"helm.sh/resource-policy": "keep"}
NO_PRUNE = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}
# The only remedy that Flux has for a failed install is to uninstall. And Helm's wait would never end for an ingress
# without an address, or for pods that need a post-install hook.
ACTION = {"disableWait": True, "strategy": {"name": "RetryOnFailure", "retryInterval": "1m"}}


def resources(release: Release, name: str, namespace: str) -> list[Document]:
    """The HelmRelease comes last. Whatever becomes of it, Helm deletes nothing that it has installed."""
    url, chart, version, values = _source(release)
    spec: Document = {
        "interval": "10m",
        # A change of any of these three uninstalls the release.
        "releaseName": release.name,
        "targetNamespace": release.namespace,
        "storageNamespace": release.namespace,
        # Not an OCIRepository, whose digest would reach the pods' labels.
        "chart": {"spec": {"chart": chart, "version": version, "sourceRef": {"kind": "HelmRepository", "name": name}}},
        "commonMetadata": {"annotations": KEEP},
        "install": dict(ACTION),
        "upgrade": ACTION,
        "uninstall": {"disableHooks": True},
        "driftDetection": {"mode": "enabled"},
        **({"values": values} if values else {}),
    }
    repository = {"interval": "1h", "url": url, **({"type": "oci"} if url.startswith("oci://") else {})}
    first = [_object(SOURCE_API, "HelmRepository", name, namespace, repository)]
    if isinstance(release, HelmRelease):
        if release.after:
            spec["dependsOn"] = [{"name": each} for each in release.after]
        if release.namespace_labels is not None:
            spec["install"]["createNamespace"] = True
        if release.namespace_labels:
            metadata = {"name": release.namespace, "labels": dict(release.namespace_labels), "annotations": NO_PRUNE}
            first.insert(0, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    return [*first, _object(HELM_API, "HelmRelease", name, namespace, spec)]


def root_resources(cluster: Cluster, git_secret: str | None) -> list[Document]:
    """These objects apply the exported folder, themselves included."""
    settings, revision = FluxVariables.of(cluster.settings), cluster.settings.gitops_revision
    if (url := cluster.settings.gitops_repo) is None:
        return []
    if not url.startswith(("http://", "https://", "ssh://")):
        raise Refusal(Problem("talos_gitops_repo", "Flux takes only a URL", "Write it as ssh://git@host/path.git."))
    kind = "commit" if re.fullmatch(r"[0-9a-f]{40}", revision) else "name" if revision.startswith("refs/") else "branch"
    secret = {"secretRef": {"name": git_secret}} if git_secret else {}
    repository = {"interval": "1m", "url": url, "ref": {kind: "main" if revision == "HEAD" else revision}, **secret}
    folder = {
        "interval": "10m",
        "sourceRef": {"kind": "GitRepository", "name": "root"},
        "path": cluster.gitops_path,
        "prune": False,
        "deletionPolicy": "Orphan",
    }
    return [
        _object(SOURCE_API, "GitRepository", "root", settings.flux_namespace, repository),
        _object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "root", settings.flux_namespace, folder),
    ]


def _object(api_version: str, kind: str, name: str, namespace: str, spec: Document) -> Document:
    metadata = {"name": name, "namespace": namespace, "annotations": NO_PRUNE}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _source(release: Release) -> tuple[str, str, str, Document]:
    if not isinstance(release, PassedSource):
        return release.chart.repository, release.chart.name, release.chart.version.bare, release.values
    source, helm = release.source, dig(release.source, "helm", default={})
    if "chart" not in source or helm.keys() - {"values", "valuesObject"}:
        cause = "for Flux it must be a chart, with nothing but values or valuesObject under helm"
        raise Refusal(Problem("talos_cni_custom.source", cause, "Leave it out, and commit your own objects."))
    values = helm.get("valuesObject") or yaml_text.load(helm.get("values", "")) or {}
    return source["repoURL"], source["chart"], source["targetRevision"], values
