"""`$patch: delete` of something that a node lacks. talosctl fails or panics on it, so it is left out."""

from typing import Any

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ..._base.errors import certain
from ..._talos.machine_config import MachineConfig
from .nodes import Composer, to_data, to_text
from .patch import Patch, is_empty

IDENTITY_KEYS = {"apiVersion", "kind", "name", "version"}


def has_deletions(patch: Patch) -> bool:
    return not patch.is_json_patch and "$patch" in patch.text


def without_idle_deletions(patch: Patch, config: MachineConfig) -> str | None:
    """The patch's text, less the deletions that have no target in this config. None if nothing is left."""
    root = certain(Composer().compose(patch.text))
    kept = _prune(root, config.documents.get(patch.target, ...))
    if kept is root:
        return patch.text
    if not isinstance(kept, MappingNode) or {key.value for key, _ in kept.value} <= IDENTITY_KEYS:
        return None
    return None if is_empty(to_data(kept)) else to_text(kept)


def _prune(node: Node, present: Any) -> Node | None:
    """`present` is `...` where the config has nothing. An untouched node is returned as the same object."""
    if _is_deletion(node):
        return None if present is ... else node
    children: list[Any]
    if isinstance(node, MappingNode):
        within = {str(key): value for key, value in present.items()} if isinstance(present, dict) else {}
        pruned = ((key, _prune(value, within.get(key.value, ...))) for key, value in node.value)
        children = [(key, value) for key, value in pruned if value is not None]
    elif isinstance(node, SequenceNode):
        children = [item for item in node.value if not _is_deletion(item) or _has_target(item, present)]
    else:
        return node
    if children == node.value:
        return node
    return type(node)(node.tag, children, flow_style=False) if children else None


def _is_deletion(node: Node) -> bool:
    return isinstance(node, MappingNode) and ("$patch", "delete") in _scalar_pairs(node)


def _has_target(item: MappingNode, present: Any) -> bool:
    """Talos finds the item to delete by the first key beside `$patch`."""
    key, value = next((pair for pair in _scalar_pairs(item) if pair[0] != "$patch"), (None, None))
    items = present if isinstance(present, list) else []
    return key is None or any(isinstance(each, dict) and str(each.get(key)) == value for each in items)


def _scalar_pairs(node: MappingNode) -> list[tuple[str, str]]:
    return [(key.value, value.value) for key, value in node.value if isinstance(value, ScalarNode)]
