"""The name of a Kubernetes object."""

from typing import NamedTuple

from .yaml_text import Document


class Reference(NamedTuple):
    api_version: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, manifest: Document) -> "Reference":
        metadata = manifest["metadata"]
        return cls(manifest["apiVersion"], manifest["kind"], metadata.get("namespace") or "", metadata["name"])

    @property
    def stub(self) -> Document:
        place = {"namespace": self.namespace} if self.namespace else {}
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": {"name": self.name, **place}}

    @property
    def identity(self) -> tuple[str, ...]:
        """It is the same in every version of the object's API."""
        return self.namespace, self.name, self.api_version.rpartition("/")[0], self.kind

    @property
    def inventory_keys(self) -> set[str]:
        """Return its keys in Talos's bootstrap inventory. Some releases give a cluster-wide object a namespace."""
        key = "_".join(self.identity[1:]).replace(":", "__")
        return {f"{self.namespace}_{key}", f"_{key}"}

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"
