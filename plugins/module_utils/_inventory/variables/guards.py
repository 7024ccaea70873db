from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, model_validator

from ..._base.expressions import compiled
from ..._base.yaml_text import Document, dig
from .fields import Names, Seconds, Shape, Text, Variables

API_VERSION = Shape(r"^([a-z0-9.-]+/)?v[0-9][a-z0-9]*$", "a group and version, as in ceph.rook.io/v1")
NAMESPACE = Shape(r"^[a-z0-9-]+$", "the name of a namespace, as in rook-ceph")
API_PATH = Shape(r"^/[!-~]*$", "a path of the Kubernetes API, as `kubectl get --raw` takes it")


def _expression(text: str) -> str:
    compiled(text)
    return text


class Gate(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """A condition of your own on Kubernetes objects, or on what a path of the Kubernetes API returns."""

    name: Text
    api_version: Annotated[Text, API_VERSION] | None = None
    kind: Text | None = None
    namespace: Annotated[Text, NAMESPACE] | None = None
    selector: Text | None = None
    path: Annotated[Text, API_PATH] | None = None
    that: Annotated[Text, AfterValidator(_expression)]
    may_be_empty: bool = False
    timeout: Seconds | None = None
    csi_driver: Text | None = None

    @model_validator(mode="after")
    def _reads_one_thing(self) -> Self:
        if self.path and (self.api_version or self.kind or self.namespace or self.selector):
            raise ValueError("a gate with a path takes no api_version, kind, namespace or selector")
        if not self.path and not (self.api_version and self.kind):
            raise ValueError("a gate needs both api_version and kind, or else a path")
        return self


class StorageServer(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """The pods of a namespace that have all of these labels."""

    namespace: Annotated[Text, NAMESPACE]
    labels: dict[Text, Text] = {}

    def selects(self, pod: Document) -> bool:
        labels = dig(pod, "metadata", "labels", default={})
        return bool(pod["metadata"]["namespace"] == self.namespace and self.labels.items() <= labels.items())


def _listed(given: object) -> object:
    return [given] if isinstance(given, dict) else given


class GuardVariables(Variables):
    """What a node's maintenance waits for"""

    gates: Annotated[tuple[Gate, ...], BeforeValidator(_listed)] = ()
    """Conditions that must hold before each node is drained; see docs/reference/guards.md. Each needs `name`, `that`,
    and either `path` or both `api_version` and `kind`. It may have `namespace`, `selector`, `may_be_empty`, `timeout`
    and `csi_driver`."""
    storage_servers: Annotated[tuple[StorageServer, ...], BeforeValidator(_listed)] = ()
    """Pods that serve other pods' volumes, such as an NFS server. A drain and a shutdown stop them after their
    clients. Each entry has `namespace`, and may have `labels`, a mapping that the pods' labels must include."""
    csi_ignore: Names = ()
    """CSI drivers that keep no replicas across the cluster's nodes, and so need no entry in `talos_gates`. The
    collection already knows the common drivers."""
    ceph_ignore: Annotated[Names, AfterValidator(lambda codes: tuple(map(str.upper, codes)))] = ()
    """Ceph health codes that should not block a node's maintenance, such as `RECENT_CRASH`."""
