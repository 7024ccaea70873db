"""A session on a draft, so that it is judged by the code that will later read it from disk."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

from ..._base.controller import Controller
from ..._base.errors import Problem, certain
from ..._cluster.context import Context
from ..._cluster.session import Session
from ..._config.patches.files import PatchFiles
from ..._config.patches.patch import Origin, Patch, parse_patches
from ..._config.user_files import UserFiles
from ..._inventory.cluster import Cluster, Node
from ..._inventory.hosts import load_clusters
from .drafts.draft import Draft

# From a template's text and a host's name. Ansible cannot do it, since it does not know these hosts yet.
Render = Callable[[str, str], str]


class _DraftPatches(PatchFiles):
    """The draft's patches as they are at each render."""

    def __init__(
        self, draft: Draft, render: Render | None, cluster: Cluster, controller: Controller, files: UserFiles
    ) -> None:
        super().__init__(cluster, controller, files)
        self._draft, self._render = draft, render

    def for_node(self, node: Node) -> list[Patch]:
        layers = {f"group_patches/{group}": f"group {group}" for group in node.groups}
        layers[f"host_patches/{node.name}"] = "host"
        return [
            patch
            for folder, layer in layers.items()
            for path, text in sorted(self._draft.patches.items())
            if str(PurePosixPath(path).parent) == folder
            for patch in parse_patches(
                Origin(layer, path), certain(self._render)(text, node.name) if path.endswith(".j2") else text
            )
        ]


def rehearse(
    context: Context, draft: Draft, warn: Callable[[Problem], None] | None = None, render: Render | None = None
) -> Session:
    """It is in check mode, so it cannot write. Without a bundle in the draft, it uses a throw-away one."""
    # The cluster's own folder may not exist yet, and nothing is read from this one.
    folder = context.controller.scratch
    hosts = draft.inventory_hosts({"talos_cluster_dir": str(folder), "talos_secrets": draft.bundle})
    [cluster] = load_clusters(hosts, context.presets.schema)
    return context.open(cluster, check_mode=True, warn=warn, patch_files=partial(_DraftPatches, draft, render))
