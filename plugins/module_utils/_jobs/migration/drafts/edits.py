"""The patches that turn what would be generated into what nodes run, each as high up as it holds."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...._base.yaml_text import Document, merged, nest
from ...._config.compare import ABSENT, differences
from ...._talos.forms import DELETE
from ...._talos.machine_config import MAIN, MachineConfig
from .draft import GROUPS, Host, as_name, group_folder
from .texts import comment, holds_credentials, patch_text

Keys = tuple[str, ...]

IDENTITY_KEYS = ("apiVersion", "kind", "name")
# Talos replaces this mapping as a whole, and cannot delete inside it.
AUDIT_POLICY = (MAIN, "cluster", "apiServer", "auditPolicy")
# Deleting all of it would also take the labels that variables add later.
LABELS = (MAIN, "machine", "nodeLabels")
# It follows from the host's group, and no patch may contradict that.
MACHINE_TYPE = (MAIN, "machine", "type")
INSTALLER_IMAGES = ((MAIN, "machine", "install", "image"), ("UnattendedInstallConfig", "installer", "image"))
INSTALLER_REMARK = (
    "The image that the node's config named when it was adopted. Upgrades take theirs from talos_version and",
    "talos_schematic. Delete this file before you reinstall the machine, or it gets this image again.",
)


@dataclass(frozen=True)
class Edit:
    """One value to set, to delete, or to delete and then set. Its path starts with the document's identity."""

    path: Keys
    # The keys by which a patch names the document.
    header: Document
    value: Any = field(repr=False)
    deletes: bool

    def as_patch(self, value: Any) -> Document:
        return {**self.header, **nest(self.path[1:], value)}


def edits_between(generated: MachineConfig, live: MachineConfig) -> list[Edit]:
    edits: list[Edit] = []
    for identity, document in {**generated.documents, **live.documents}.items():
        header = {} if identity == MAIN else {key: document[key] for key in IDENTITY_KEYS if key in document}
        before, after = generated.documents.get(identity, ABSENT), live.documents.get(identity, ABSENT)
        if before is ABSENT:
            edits.append(Edit((identity,), header, after, deletes=False))
        else:
            edits += (Edit(path, header, value, deletes) for path, value, deletes in _walk((identity,), before, after))
    return edits


def _walk(path: Keys, before: Any, after: Any) -> Iterator[tuple[Keys, Any, bool]]:
    if path == MACHINE_TYPE or not any(differences(path, before, after)):
        return
    if path == LABELS and after is ABSENT:
        after = {}
    is_section = isinstance(after, dict) and (isinstance(before, dict) or (before is ABSENT and bool(after)))
    if is_section and path != AUDIT_POLICY:
        old = {} if before is ABSENT else before
        for key in {**old, **after}:
            yield from _walk((*path, key), old.get(key, ABSENT), after.get(key, ABSENT))
    else:
        # Talos appends to a list, and takes an empty value for no change.
        overrides = isinstance(after, bool) or (isinstance(after, (str, int, float)) and bool(after))
        yield path, after, before is not ABSENT and not overrides


def patch_files(edits: Mapping[Host, Sequence[Edit]]) -> dict[str, str]:
    """By path in the cluster folder. No two layers set the same value, so their order does not matter."""
    files: dict[str, list[Edit]] = defaultdict(list)
    for host, own in edits.items():
        for edit in own:
            listed = files[f"{_folder(edit, host, edits)}/{_file_name(edit)}"]
            if edit not in listed:
                listed.append(edit)
    return {path: _text(listed) for path, listed in sorted(files.items())}


def _folder(edit: Edit, host: Host, edits: Mapping[Host, Sequence[Edit]]) -> str:
    if edit.path in INSTALLER_IMAGES:
        return host.patch_folder
    for role in (None, *GROUPS):
        members = [each for each in edits if role in (None, each.role)]
        # One host alone cannot show what others would share with it: its address, for one, they must not.
        is_evidence = len(members) > 1 or (role is not None and edit.path[:2] == (MAIN, "cluster"))
        if host in members and is_evidence and all(edit in edits[each] for each in members):
            return group_folder(role)
    return host.patch_folder


def _file_name(edit: Edit) -> str:
    if edit.path in INSTALLER_IMAGES:
        return "installer-image.yaml"
    topic = as_name(edit.header.get("kind") or edit.path[1])
    # Apart, so that the rest can be committed as it is.
    return f"{topic}.secret.yaml" if holds_credentials(_text([edit])) else f"{topic}.yaml"


def _text(edits: Sequence[Edit]) -> str:
    deletions: dict[str, Document] = defaultdict(dict)
    settings: dict[str, Document] = defaultdict(dict)
    for edit in edits:
        identity = edit.path[0]
        if edit.deletes:
            deletions[identity] = merged(deletions[identity], edit.as_patch(DELETE))
        if edit.value is not ABSENT:
            settings[identity] = merged(settings[identity], edit.as_patch(edit.value))
    remark = INSTALLER_REMARK if edits[0].path in INSTALLER_IMAGES else ()
    return comment(remark) + patch_text([*deletions.values(), *settings.values()])
