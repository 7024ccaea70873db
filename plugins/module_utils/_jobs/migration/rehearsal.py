"""A session on a draft, so that it is judged by the code that will later read it from disk."""

from pathlib import PurePosixPath

from ..._base.controller import Controller
from ..._cluster.context import Context
from ..._cluster.session import Session
from ..._config.patches.files import PatchFiles
from ..._config.patches.patch import Origin, Patch, parse_patches
from ..._inventory.cluster import Cluster, Node
from ..._inventory.hosts import load_clusters
from .drafts.draft import Draft


class _DraftPatches(PatchFiles):
    """The draft's patches as they are at each render. Templates are left out: they hold what only SOPS can read."""

    def __init__(self, cluster: Cluster, controller: Controller, draft: Draft) -> None:
        super().__init__(cluster, controller)
        self._draft = draft

    def for_node(self, node: Node) -> list[Patch]:
        layers = {f"group_patches/{group}": f"group {group}" for group in node.groups}
        layers[f"host_patches/{node.name}"] = "host"
        return [
            patch
            for folder, layer in layers.items()
            for path, text in sorted(self._draft.patches.items())
            if str(PurePosixPath(path).parent) == folder and not path.endswith(".j2")
            for patch in parse_patches(Origin(layer, path), text)
        ]


def rehearse(context: Context, draft: Draft) -> Session:
    """It is in check mode, so it cannot write. Without a bundle in the draft, it uses a throw-away one."""
    # The cluster's own folder may not exist yet, and nothing is read from this one.
    folder = context.controller.scratch
    hosts = draft.inventory_hosts({"talos_cluster_dir": str(folder), "talos_secrets": draft.bundle})
    [cluster] = load_clusters(hosts)
    session = context.open(cluster, check_mode=True)
    session.patch_files = _DraftPatches(cluster, context.controller, draft)
    return session
