"""What Longhorn and the kubelets write to the machines' disks. It stays there when etcd is replaced."""

import posixpath
from collections import defaultdict

from lab.kube.objects import Object
from lab.seam import Host

DISK_CONFIG = "longhorn-disk.cfg"
_SYSTEM = "/var"


def data_path(replica: Object) -> str:
    return posixpath.join(replica["spec"]["diskPath"], "replicas", replica["spec"]["dataDirectoryName"])


class Folders:
    def __init__(self) -> None:
        # By host and filesystem. None marks a directory.
        self._files: defaultdict[tuple[str, str], dict[str, bytes | None]] = defaultdict(dict)

    def on(self, host: Host) -> dict[str, bytes | None]:
        """The files on the host's readable filesystems."""
        readable = (_SYSTEM, *host.filesystems.values())
        return {path: content for each in readable for path, content in self._files[host.name, each].items()}

    def create(self, host: Host, path: str, content: bytes | None = None) -> bool:
        """Returns whether the path is new."""
        files = self._filesystem(host, path)
        if files is None or path in files:
            return False
        files[path] = content
        return True

    def delete(self, host: Host, path: str) -> None:
        if files := self._filesystem(host, path):
            files.pop(path, None)

    def wipe_ephemeral(self, host: Host) -> None:
        self._files[host.name, _SYSTEM].clear()

    def _filesystem(self, host: Host, path: str) -> dict[str, bytes | None] | None:
        """None if the machine is off, or the path is on a volume that cannot be read."""
        if not host.up:
            return None
        for mount in host.volumes:
            if path.startswith(f"{mount}/"):
                return self._files[host.name, host.filesystems[mount]] if mount in host.filesystems else None
        return self._files[host.name, _SYSTEM]
