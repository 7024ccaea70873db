"""A mounted data disk, for a local-path provisioner that the user installs."""

from ..._base.versions import RELATIVE_SIZES, Minor
from ..._base.yaml_text import Document
from ..._contracts.storage import Storage
from ..._inventory.variables.storage import StorageVariables
from ..._talos import forms
from ..._talos.machine_config import Role

PRESET = "filesystem"
# Talos's guide uses this name, so a node that was set up by the guide keeps its volume under the preset.
VOLUME = "local-path-provisioner"
MOUNT_POINT = f"/var/mnt/{VOLUME}"


class Filesystem(Storage):
    unreplicated_volumes = (VOLUME,)

    def talos_patches(self, contract: Minor, role: Role, settings: StorageVariables, talos: Minor) -> list[Document]:
        # Talos finds a partition again by its label. It would find a whole disk only by its selector.
        # It also passes /var/mnt on to the kubelet, which therefore needs no extra mount.
        size = {"maxSize": "100%"} if talos >= RELATIVE_SIZES else {"minSize": "1GiB"}
        provisioning = {"diskSelector": {"match": settings.storage_disk_selector}, **size}
        return [forms.document("UserVolumeConfig", name=VOLUME, provisioning=provisioning)]
