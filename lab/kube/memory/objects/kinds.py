"""The resources that the API server serves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from lab.kube.memory.objects.shapes import Shape, built_in_shape, custom_shape
from lab.kube.objects import Object, dig


@dataclass(frozen=True, eq=False)
class Kind:
    group: str
    # The first is the stored one.
    versions: tuple[str, ...]
    name: str
    plural: str
    namespaced: bool
    has_status: bool
    has_generation: bool
    short_names: tuple[str, ...] = ()
    # By version. Only a custom resource has them.
    schemas: Mapping[str, Object] = field(default_factory=dict)

    @cached_property
    def resource(self) -> str:
        """The name in the server's messages, as `daemonsets.apps`. The store files its objects under it."""
        return f"{self.plural}.{self.group}".rstrip(".")

    @cached_property
    def api_version(self) -> str:
        return self.api_version_of(self.versions[0])

    @cached_property
    def shape(self) -> Shape:
        return custom_shape(self.schemas[self.versions[0]]) if self.schemas else built_in_shape(self.name)

    def api_version_of(self, version: str) -> str:
        return f"{self.group}/{version}".lstrip("/")


# Each kind with its traits, and then its short names. n: namespaced, s: status subresource, g: generation.
_BUILT_IN = {
    "v1": "ConfigMap:n:cm Endpoints:n:ep Event:n:ev LimitRange:n Namespace:s:ns Node:s:no PersistentVolume:s:pv "
    "PersistentVolumeClaim:ns:pvc Pod:nsg:po ResourceQuota:ns:quota Secret:n Service:ns:svc ServiceAccount:n:sa",
    "apiregistration.k8s.io/v1": "APIService:s",
    "apps/v1": "ControllerRevision:n DaemonSet:nsg:ds Deployment:nsg:deploy ReplicaSet:nsg:rs StatefulSet:nsg:sts",
    "autoscaling/v2": "HorizontalPodAutoscaler:ns:hpa",
    "batch/v1": "CronJob:nsg:cj Job:nsg",
    "certificates.k8s.io/v1": "CertificateSigningRequest:s:csr",
    "networking.k8s.io/v1": "Ingress:nsg:ing IngressClass:g NetworkPolicy:ng:netpol",
    "policy/v1": "PodDisruptionBudget:nsg:pdb",
    "rbac.authorization.k8s.io/v1": "ClusterRole: ClusterRoleBinding: Role:n RoleBinding:n",
    "storage.k8s.io/v1": "CSIDriver: CSINode: StorageClass::sc VolumeAttachment:s",
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration:g ValidatingAdmissionPolicy:sg "
    "ValidatingAdmissionPolicyBinding:g ValidatingWebhookConfiguration:g",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition:sg:crd:crds",
    "scheduling.k8s.io/v1": "PriorityClass:g:pc",
    "coordination.k8s.io/v1": "Lease:n",
    "node.k8s.io/v1": "RuntimeClass:",
    "discovery.k8s.io/v1": "EndpointSlice:ng",
}


def _plural(kind: str) -> str:
    name = kind.lower()
    if name.endswith("ss"):
        return f"{name}es"
    if name.endswith("y"):
        return f"{name[:-1]}ies"
    return name if name.endswith("s") else f"{name}s"


def _built_in() -> Iterator[Kind]:
    for api_version, kinds in _BUILT_IN.items():
        group, _, version = api_version.rpartition("/")
        for name, traits, *short in (each.split(":") for each in kinds.split()):
            yield Kind(group, (version,), name, _plural(name), "n" in traits, "s" in traits, "g" in traits, (*short,))


BUILT_IN = {kind.name: kind for kind in _built_in()}
API_SERVICE = BUILT_IN["APIService"]
BUDGET = BUILT_IN["PodDisruptionBudget"]
CLAIM = BUILT_IN["PersistentVolumeClaim"]
CONFIG_MAP = BUILT_IN["ConfigMap"]
CRD = BUILT_IN["CustomResourceDefinition"]
DAEMON_SET = BUILT_IN["DaemonSet"]
DEPLOYMENT = BUILT_IN["Deployment"]
JOB = BUILT_IN["Job"]
NAMESPACE = BUILT_IN["Namespace"]
NODE = BUILT_IN["Node"]
POD = BUILT_IN["Pod"]
REPLICA_SET = BUILT_IN["ReplicaSet"]
SECRET = BUILT_IN["Secret"]
SERVICE = BUILT_IN["Service"]
SERVICE_ACCOUNT = BUILT_IN["ServiceAccount"]
SIGNING_REQUEST = BUILT_IN["CertificateSigningRequest"]
STATEFUL_SET = BUILT_IN["StatefulSet"]
VOLUME = BUILT_IN["PersistentVolume"]


def custom_kind(definition: Object) -> Kind:
    spec = definition["spec"]
    served = sorted((each for each in spec["versions"] if each.get("served")), key=lambda each: not each.get("storage"))
    return Kind(
        spec["group"],
        tuple(each["name"] for each in served),
        spec["names"]["kind"],
        spec["names"]["plural"],
        namespaced=spec["scope"] == "Namespaced",
        has_status=any("status" in each.get("subresources", {}) for each in served),
        has_generation=True,
        short_names=tuple(spec["names"].get("shortNames", ())),
        schemas={each["name"]: dig(each, "schema", "openAPIV3Schema") for each in served},
    )
