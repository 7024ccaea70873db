"""Layering patches through talosctl, and finding the patch to blame when it objects."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import jsonpatch
import jsonpointer
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from ..._base.errors import Problem, Refusal, certain
from ..._clients.talosctl import ConfigRejected, Talosctl
from ..._talos.machine_config import MAIN, MachineConfig
from .nodes import Composer, to_data, to_text
from .older_sections import outdated_forms
from .patch import Patch, is_empty
from .talosctl_errors import explained, rejection, without_values

# Enough for any real folder, and few enough for the usual limit on open files.
MOST_PATCHES_A_CALL = 50

FAILURES = (jsonpatch.JsonPatchException, jsonpointer.JsonPointerException, TypeError, KeyError)
CAUSES: dict[type[Exception], str] = {
    jsonpatch.InvalidJsonPatch: "it is not a valid JSON6902 operation",
    jsonpatch.JsonPatchTestFailed: "the test does not hold",
}

BESIDE_ITS_DOCUMENT = re.compile("already (set|configured)|conflict|incompatible")
IDENTITY_KEYS = {"apiVersion", "kind", "name", "version"}


def merge(talosctl: Talosctl, base: MachineConfig, patches: Sequence[Patch]) -> MachineConfig:
    try:
        return _apply(talosctl, base, patches)
    except ConfigRejected as error:
        problems = list(_rejected_patches(talosctl, base, patches))
        raise Refusal(*(problems or [Problem("the patches together", without_values(str(error)))])) from None


def validation_problems(
    talosctl: Talosctl, base: MachineConfig, patches: Sequence[Patch], result: MachineConfig
) -> list[Problem]:
    """Blame each error on the patch after which it stays, since a later patch may fix an earlier one."""
    errors = talosctl.validation_errors(result.text)
    if not errors:
        return []
    culprits: dict[str, Patch] = {}
    config = base
    for patch in patches:
        config = merge(talosctl, config, [patch])
        present = talosctl.validation_errors(config.text)
        culprits = {error: culprits.get(error, patch) for error in errors if error in present}
    return [problem for error in errors for problem in _explained(error, culprits.get(error), result)]


def _explained(error: str, culprit: Patch | None, result: MachineConfig) -> list[Problem]:
    if culprit is None:
        return [explained("the rendered config", error)]
    outdated = list(outdated_forms(culprit, result)) if BESIDE_ITS_DOCUMENT.search(error) else []
    return outdated or [explained(culprit.origin.source, error)]


def _apply(talosctl: Talosctl, config: MachineConfig, patches: Sequence[Patch]) -> MachineConfig:
    for needs_the_config, group in groupby(patches, lambda patch: patch.is_json_patch or has_deletions(patch)):
        if needs_the_config:
            for patch in group:
                config = _apply_with_care(talosctl, config, patch)
            continue
        texts = [patch.text for patch in group]
        for start in range(0, len(texts), MOST_PATCHES_A_CALL):
            config = MachineConfig(talosctl.patch(config.text, texts[start : start + MOST_PATCHES_A_CALL]))
    return config


def _apply_with_care(talosctl: Talosctl, config: MachineConfig, patch: Patch) -> MachineConfig:
    if patch.is_json_patch:
        # Through talosctl once more, which checks the result and gives it the usual encoding.
        return MachineConfig(talosctl.patch(_apply_json_patch(config, patch).text, []))
    text = without_idle_deletions(patch, config)
    return config if text is None else MachineConfig(talosctl.patch(config.text, [text]))


def _rejected_patches(talosctl: Talosctl, config: MachineConfig, patches: Sequence[Patch]) -> Iterator[Problem]:
    for patch in patches:
        try:
            config = _apply(talosctl, config, [patch])
        except ConfigRejected as error:
            yield rejection(patch, str(error), talosctl.version, was_sent_verbatim=_is_sent_verbatim(patch, config))


def _is_sent_verbatim(patch: Patch, config: MachineConfig) -> bool:
    is_pruned = has_deletions(patch) and without_idle_deletions(patch, config) != patch.text
    return patch.is_verbatim and not patch.is_json_patch and not is_pruned


def _apply_json_patch(config: MachineConfig, patch: Patch) -> MachineConfig:
    """talosctl refuses a JSON6902 list on a config with several documents, so it is applied here."""
    main = config.main
    for number, operation in enumerate(patch.data, start=1):
        try:
            main = jsonpatch.apply_patch(main, [_as_talos_reads(operation, main)])
        except FAILURES as error:
            # The library's own message quotes the document, keys and all.
            cause = CAUSES.get(type(error), "the path does not exist in the v1alpha1 document")
            raise ConfigRejected(f"operation {number} ({operation['op']} {operation.get('path')}): {cause}") from None
    if not isinstance(main, dict):
        raise ConfigRejected("it replaces the v1alpha1 document with something that is not a mapping")
    return config.with_document(MAIN, main)


def _as_talos_reads(operation: dict[str, Any], main: Any) -> dict[str, Any]:
    """Its library replaces a key that a mapping lacks."""
    if operation["op"] != "replace" or not operation.get("path"):
        return operation
    parent, _ = jsonpointer.JsonPointer(operation["path"]).to_last(main)
    return {**operation, "op": "add"} if isinstance(parent, dict) else operation


def has_deletions(patch: Patch) -> bool:
    return not patch.is_json_patch and "$patch" in patch.text


def without_idle_deletions(patch: Patch, config: MachineConfig) -> str | None:
    """Return the patch's text without deletions of what the config lacks, on which talosctl fails. None if empty."""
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
