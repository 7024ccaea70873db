"""The settings that replace the inventory's while a run is at one step of a route.

They are kept in a file of the run. Task variables could not carry them, since extra variables win over those.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from .._base.controller import Controller
from .._base.versions import Version
from .._config.patches.files import PatchFiles
from .._config.patches.patch import Patch
from .._config.user_files import UserFiles
from .._inventory.cluster import Cluster, Node
from .._inventory.variables.fields import PREFIX
from .._talos.machine_config import retagged

ROUTE_PINS = "route-pins"


@dataclass(frozen=True)
class Pins:
    """Whatever is not named here stays as the inventory has it. Versions are text, so that this is plain JSON."""

    # By host.
    talos: Mapping[str, str] = field(default_factory=dict)
    kubernetes: str = ""
    # By the variable that sets each.
    charts: Mapping[str, str] = field(default_factory=dict)
    contract: str = ""
    # By host, the sources of the patches that wait for a later version.
    held_back: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # How many snapshots the route saves. None of them may delete another.
    snapshots: int = 0

    def applied_to(self, cluster: Cluster) -> Cluster:
        settings = cluster.settings
        changes: dict[str, Any] = {}
        if self.kubernetes:
            changes["kubernetes_version"] = Version.parse(self.kubernetes)
        if self.contract:
            changes["config_contract"] = Version.parse(f"{self.contract}.0").series
        if settings.backup_keep:
            changes["backup_keep"] = max(settings.backup_keep, self.snapshots)
        for variable, text in self.charts.items():
            name, version = variable.removeprefix(PREFIX), Version.parse(text)
            if getattr(settings, name) not in (None, version):
                changes[name] = version
                # The inventory's archive and digest are those of its own version.
                of_archive = (name.replace("_version", suffix) for suffix in ("_chart", "_sha256"))
                changes |= {each: None for each in of_archive if hasattr(settings, each)}
        return Cluster(settings.model_copy(update=changes), tuple(map(self._pinned_node, cluster.nodes)))

    def _pinned_node(self, node: Node) -> Node:
        if node.name not in self.talos or (version := Version.parse(self.talos[node.name])) == node.settings.version:
            return node
        image = node.settings.installer_image
        changes = {"version": version, "installer_image": image and retagged(image, version)}
        return replace(node, settings=node.settings.model_copy(update=changes))

    def patch_files(self, cluster: Cluster, controller: Controller, files: UserFiles) -> PatchFiles:
        return _PatchFilesWithout(self.held_back, cluster, controller, files)


class _PatchFilesWithout(PatchFiles):
    def __init__(
        self, held_back: Mapping[str, Sequence[str]], cluster: Cluster, controller: Controller, files: UserFiles
    ) -> None:
        super().__init__(cluster, controller, files)
        self._held_back = held_back

    def for_node(self, node: Node) -> list[Patch]:
        held_back = self._held_back.get(node.name, ())
        return [patch for patch in super().for_node(node) if patch.origin.source not in held_back]


def cni_variable(cluster: Cluster) -> str:
    """Return the name under which `Pins.charts` would have the CNI's version."""
    return f"{PREFIX}{cluster.settings.cni}_version"


def read_pins(controller: Controller, cluster: Cluster) -> Pins | None:
    path = _file(controller, cluster)
    return Pins(**json.loads(path.read_text())) if path.exists() else None


def pin(controller: Controller, cluster: Cluster, pins: Pins) -> None:
    _file(controller, cluster).write_text(json.dumps(asdict(pins)))


def unpin(controller: Controller, cluster: Cluster) -> None:
    _file(controller, cluster).unlink(missing_ok=True)


def _file(controller: Controller, cluster: Cluster) -> Path:
    return controller.scratch / f"{cluster.name}.{ROUTE_PINS}"
