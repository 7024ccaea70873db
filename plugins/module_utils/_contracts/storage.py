"""What a storage preset answers."""

from typing import Protocol

from ..._model.cluster import Role
from ..._model.variables.storage import StorageVariables
from ..._model.versions import Minor
from ..._model.yaml_text import Document


class StoragePreset(Protocol):
    extensions: tuple[str, ...]

    def talos_patches(
        self, contract: Minor, role: Role, settings: StorageVariables, talos: Minor
    ) -> list[Document]: ...

    def node_labels(self, settings: StorageVariables) -> dict[str, str]: ...

    def node_annotations(self, settings: StorageVariables) -> dict[str, str]: ...
