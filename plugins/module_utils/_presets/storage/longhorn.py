from ..._model.cluster import Role
from ..._model.variables.storage import StorageVariables
from ..._model.versions import Minor
from ..._model.yaml_text import Document
from .. import forms

VOLUME = "longhorn"
MOUNT_POINT = f"/var/mnt/{VOLUME}"


class LonghornV1:
    extensions: tuple[str, ...] = ("siderolabs/iscsi-tools", "siderolabs/util-linux-tools")

    def talos_patches(self, contract: Minor, role: Role, settings: StorageVariables) -> list[Document]:
        provisioning = {"diskSelector": {"match": settings.storage_disk_selector}, "maxSize": "100%"}
        mount = {
            "destination": MOUNT_POINT,
            "type": "bind",
            "source": MOUNT_POINT,
            "options": ["bind", "rshared", "rw"],
        }
        return [
            forms.document("UserVolumeConfig", name=VOLUME, provisioning=provisioning),
            *forms.KUBELET_MOUNTS.patches(contract, role, [mount]),
        ]
