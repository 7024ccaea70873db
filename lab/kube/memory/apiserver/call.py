"""Who makes a request, and with which options."""

from dataclasses import dataclass

from lab.kube.servers import INSIDERS


@dataclass(frozen=True)
class User:
    name: str
    groups: tuple[str, ...]


INSIDER = User(INSIDERS, ("system:masters", "system:authenticated"))


@dataclass(frozen=True)
class Call:
    user: User = INSIDER
    manager: str = "kube-controller-manager"
    subresource: str = ""
    dry_run: bool = False
    is_strict: bool = False
