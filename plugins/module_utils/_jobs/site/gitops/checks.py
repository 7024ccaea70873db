"""What can be said against the objects of `bootstrap/` before anything is written."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from ...._base.errors import Problem, Refusal
from ...._base.references import Reference
from ...._base.yaml_text import Document, dig
from ...._clients.helm import ChartRejected
from ...._clients.kubernetes import Kubernetes
from ...._cluster.bootstrap_folder import FOLDER, absent_files, misnamed_files
from ...._cluster.session import Session
from ...._config.kubernetes.user_objects import defined_kinds, kind_of
from ...._config.paths import leaves
from ..network.own_objects import read_own_objects

# Kubernetes's own groups that have a dot in their name. Other groups under k8s.io come from CRDs.
BUILT_IN_GROUPS = {
    f"{name}.k8s.io"
    for name in (
        *("admissionregistration", "apiextensions", "apiregistration", "certificates", "coordination", "discovery"),
        *("events", "flowcontrol.apiserver", "networking", "node", "rbac.authorization", "resource", "scheduling"),
        "storage",
    )
}
# The usual ones. The API server knows of the others, once there is one.
NAMESPACED_KINDS = {
    *("ConfigMap", "CronJob", "DaemonSet", "Deployment", "Job", "NetworkPolicy", "PersistentVolumeClaim", "Pod"),
    *("Role", "RoleBinding", "Secret", "Service", "ServiceAccount", "StatefulSet"),
}
CORE_KINDS = {
    *("ConfigMap", "Endpoints", "LimitRange", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim"),
    *("Pod", "PodTemplate", "ReplicationController", "ResourceQuota", "Secret", "Service", "ServiceAccount"),
}
DNS_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(?:\.{DNS_LABEL})*"
# Some kinds, such as roles, take any name that can be a part of a URL's path.
PATH_SEGMENT = r"[^/%?#\s]+"
MANIFEST_DOCUMENTS = ("KubeExternalManifestConfig", "KubeInlineManifestConfig")


def warn_of_unread_files(session: Session) -> None:
    session.warn_all([*absent_files(session.cluster), *misnamed_files(session.cluster)])


def controller_objects(session: Session) -> list[Document]:
    """Return what the controller's chart installs, with its CRDs."""
    release = session.gitops.own_release()
    try:
        return session.helm.template(
            session.charts.archive(release.chart),
            release=release.name,
            namespace=release.namespace,
            values=release.values,
            kubernetes=session.settings.kubernetes_version,
            options=["--include-crds"],
        )
    except ChartRejected as error:
        # helm may quote any of the values.
        session.redactor.learn_values(str(value) for _, value in leaves(release.values))
        cause = f"helm cannot render {release.chart.file_name}: {error}"
        raise Refusal(Problem(f"{release.chart.variables}_values", cause)) from None


class Checks:
    def __init__(
        self,
        session: Session,
        objects: Mapping[str, Document],
        kubernetes: Kubernetes | None,
        chart: list[Document],
        cni_objects: Mapping[str, Document] | None = None,
    ) -> None:
        """`kubernetes` is a running cluster's API. `chart` has the controller's objects, if it is yet to come."""
        self._session, self._objects, self._kubernetes, self._chart = session, objects, kubernetes, chart
        self._of_cni = read_own_objects(session) if cni_objects is None else cni_objects
        self._defined = defined_kinds([*objects.values(), *self._of_cni.values(), *chart])

    def problems(self) -> Iterator[Problem]:
        """Yield what is wrong with the objects, apart from their kinds."""
        gitops = self._session.gitops
        release = gitops.own_release()
        # Helm puts an object without a namespace into the release's.
        in_chart = {Reference.of(each).identity for each in self._chart}
        in_chart |= {(release.namespace, *identity[1:]) for identity in in_chart if not identity[0]}
        in_cni_folder = {Reference.of(each).identity: place for place, each in self._of_cni.items()}
        for place, each in self._objects.items():
            reference = Reference.of(each)
            if not re.fullmatch(DNS_NAME if reference.api_version == "v1" else PATH_SEGMENT, reference.name):
                yield Problem(place, "Kubernetes does not take this name", "Use lower-case letters, digits and dashes.")
            elif reference.namespace and not re.fullmatch(DNS_LABEL, reference.namespace):
                yield Problem(place, "no namespace can have this name", "Use lower-case letters, digits and dashes.")
            elif reference.identity in in_chart:
                cause = f"the chart of {gitops.name} has it too, and helm does not install over an object that exists"
                yield Problem(place, cause, f"Take it out of {FOLDER}/, and use {release.chart.variables}_values.")
            elif other := in_cni_folder.get(reference.identity):
                yield Problem(place, f"it is also in {other.partition(': ')[0]}", "Keep one.")
            elif not reference.namespace and self._is_namespaced(each):
                yield Problem(place, "it names no namespace", "Give it metadata.namespace.")

    def unknown_kinds(self) -> Iterator[Problem]:
        """Yield the objects whose kinds nothing will have defined by the time that they are applied."""
        for place, each in self._objects.items():
            api_version, kind = kind_of(each)
            if (api_version, kind) in self._defined or self._is_served(each):
                continue
            cause = f"the cluster will not serve {kind} as {api_version} before GitOps has started"
            yield Problem(place, cause, f"Check the spelling. Add its CRD to {FOLDER}/, or leave the object to Git.")

    def _is_served(self, manifest: Document) -> bool:
        api_version, kind = kind_of(manifest)
        group = api_version.rpartition("/")[0]
        if group and group == self._session.network.api_group:
            return True
        if self._kubernetes:
            return self._kubernetes.serves(api_version, kind)
        if not group:
            return api_version == "v1" and kind in CORE_KINDS
        return "." not in group or group in BUILT_IN_GROUPS or self._talos_may_define_kinds

    def _is_namespaced(self, manifest: Document) -> bool:
        if kind_of(manifest) in self._defined:
            return self._defined[kind_of(manifest)]
        if self._kubernetes and self._kubernetes.serves(*kind_of(manifest)):
            return self._kubernetes.locate(manifest)[2] is not None
        return manifest["kind"] in NAMESPACED_KINDS

    @cached_property
    def _talos_may_define_kinds(self) -> bool:
        """The user's own CNI, or a manifest in the machine config, may bring any CRD."""
        session = self._session
        patches = [each.data for each in session.patch_files.for_node(session.cluster.bootstrap_node)]
        return not session.network.is_managed or any(
            dig(data, "cluster", "extraManifests")
            or dig(data, "cluster", "inlineManifests")
            or dig(data, "kind") in MANIFEST_DOCUMENTS
            for data in patches
        )
