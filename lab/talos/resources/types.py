"""The table of resource types, and the names that each answers to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from lab.talos.call import Call

Specs = Mapping[str, Any]
Provider = Callable[[Call], Specs]


@dataclass(frozen=True)
class ResourceType:
    name: str
    namespace: str
    provide: Provider
    columns: tuple[str, ...] = ()
    extra_aliases: tuple[str, ...] = ()
    automatic_aliases: bool = True
    sensitive: bool = False
    # The first minor version that has it.
    since: int = 0
    # The namespace in which the lab has such resources, if that is not the type's default.
    served_in: str = ""

    @property
    def singular(self) -> str:
        plural = self.name.partition(".")[0]
        return plural.removesuffix("es" if plural.endswith(("uses", "sses")) else "s")

    @property
    def aliases(self) -> list[str]:
        """As COSI derives them: singular, plural with any leading part of the suffix, and initials."""
        if not self.automatic_aliases:
            return list(self.extra_aliases)
        parts = self.name.lower().split(".")
        initials = "".join(filter(str.isupper, self.singular)).lower()
        short = [initials, *([] if initials.endswith("s") else [f"{initials}s"])] if len(initials) > 1 else []
        qualified = [".".join(parts[:count]) for count in range(1, len(parts))]
        return list(dict.fromkeys([*self.extra_aliases, self.singular.lower(), *qualified, *short]))


TYPES: dict[str, ResourceType] = {}


def resource(name: str, namespace: str, *columns: str, **options: Any) -> Callable[[Provider], Provider]:
    """Registers a function that gives a machine's resources of one type, by ID."""

    def register(provide: Provider) -> Provider:
        TYPES[name] = ResourceType(name, namespace, provide, columns, **options)
        return provide

    return register
