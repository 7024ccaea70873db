"""The patches that make what a newer contract generates mean the same as what the older one did."""

from typing import Any

from ..._base.versions import Minor
from ..._base.yaml_text import Document
from ..._talos.bundle import Bundle
from ..._talos.machine_config import MachineConfig
from ..patches.bundle_references import with_references
from ..patches.edits import as_patches, document_edits
from .meaning import restated

# The inventory fills these in under every contract.
FROM_VARIABLES = ("UnattendedInstallConfig", "KubeClusterConfig")


def kept_defaults(old: MachineConfig, new: MachineConfig, target: Minor, bundle: Bundle) -> list[Document]:
    """They hold no secret: a key is named by its place in the bundle."""
    generated, wanted = (restated(config, target)[0] for config in (new, old))
    edits = [edit for edit in document_edits(generated, wanted) if edit.path[0] not in FROM_VARIABLES]
    patches: list[Any] = with_references(as_patches(edits), bundle)
    return patches
