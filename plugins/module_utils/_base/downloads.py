"""Where the releases of talosctl and helm are published, in the layouts of their own download sites."""

import platform
from dataclasses import dataclass

from .versions import Version

TALOS_RELEASES = "https://github.com/siderolabs/talos/releases/download"
HELM_RELEASES = "https://get.helm.sh"
HELM_VERSION = Version(3, 19, 0)
# By what `uname -m` prints. The others have the same name in a release.
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "armv7"}


@dataclass(frozen=True)
class Download:
    program: str
    version: Version
    # The variable that names the repository, and its value.
    variable: str
    repository: str
    url: str
    # A file in the format of `sha256sum`.
    checksums_url: str
    # The program's path in the file, if that is an archive.
    member: str = ""

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


def this_platform() -> str:
    """Return the controller's system and architecture, such as `linux-amd64` or `darwin-arm64`."""
    machine = platform.machine().lower()
    return f"{platform.system().lower()}-{ARCHITECTURES.get(machine, machine)}"


def talosctl_download(repository: str, version: Version, system: str) -> Download:
    release = f"{repository}/{version}"
    urls = f"{release}/talosctl-{system}", f"{release}/sha256sum.txt"
    return Download("talosctl", version, "talos_talosctl_repo", repository, *urls)


def helm_download(repository: str, system: str) -> Download:
    system = system.replace("armv7", "arm")
    url = f"{repository}/helm-{HELM_VERSION}-{system}.tar.gz"
    return Download("helm", HELM_VERSION, "talos_helm_repo", repository, url, f"{url}.sha256sum", f"{system}/helm")
