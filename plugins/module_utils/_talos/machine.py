"""A machine as it was observed."""

from dataclasses import dataclass
from enum import Enum

from .._base.versions import Version
from .image import BootedImage
from .machine_config import MachineConfig


class Access(Enum):
    MEMBER = "configured"  # It answers with this cluster's certificate authority.
    MAINTENANCE = "maintenance"
    UNTRUSTED = "foreign"  # It is configured, but not with our bundle.
    UNREACHABLE = "unreachable"


@dataclass(frozen=True)
class Probe:
    access: Access
    # Where it answered, which before its first config may not be its final address.
    address: str
    fingerprint: str = ""
    # Why it is unreachable, untrusted or unreadable in maintenance mode, and the remedy if that is not the usual one.
    detail: str = ""
    remedy: str = ""

    @property
    def is_on(self) -> bool:
        """It is on if it has shown any certificate: ours, another CA's, or one that our clock calls invalid."""
        return self.access is not Access.UNREACHABLE or bool(self.fingerprint)

    @property
    def is_readable(self) -> bool:
        return self.access in (Access.MEMBER, Access.MAINTENANCE) and not self.detail


@dataclass(frozen=True)
class Machine:
    """What a reachable machine reports about itself."""

    probe: Probe
    # Empty when it was not asked for.
    stage: str
    version: Version
    uuid: str
    booted: BootedImage
    # Both are None in maintenance mode; the config also when it was not asked for.
    node_name: str | None = None
    config: MachineConfig | None = None
    # What its next boot would use, if that is not the config that it runs.
    staged: MachineConfig | None = None
    # In maintenance mode, the disk that has Talos already. Such a machine installs nothing.
    kept_disk: str | None = None

    @property
    def address(self) -> str:
        return self.probe.address

    @property
    def is_new(self) -> bool:
        return self.probe.access is Access.MAINTENANCE
