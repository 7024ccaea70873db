"""What a storage preset answers."""

from typing import Protocol

from .._base.versions import Minor
from .._base.yaml_text import Document
from .._inventory.cluster import Role
from .._inventory.variables.storage import StorageVariables


class StoragePreset(Protocol):
    extensions: tuple[str, ...]

    def talos_patches(
        self, contract: Minor, role: Role, settings: StorageVariables, talos: Minor
    ) -> list[Document]: ...

    def node_labels(self, settings: StorageVariables) -> dict[str, str]: ...

    def node_annotations(self, settings: StorageVariables) -> dict[str, str]: ...
