"""The edits that turn one config into another, and the patches that make them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._base.yaml_text import Document, merged, nest
from ..._talos.forms import DELETE
from ..._talos.machine_config import MAIN, MachineConfig
from ..compare import ABSENT, differences

Keys = tuple[str, ...]

IDENTITY_KEYS = ("apiVersion", "kind", "name")
# Talos replaces these mappings as a whole, or cannot delete inside them.
INDIVISIBLE = (
    (MAIN, "cluster", "apiServer", "auditPolicy"),
    ("KubeAuditPolicyConfig", "configuration"),
    ("KubeAuthenticationConfig", "configuration"),
    ("KubeEtcdEncryptionConfig",),
)
# Deleting all of it would also take the labels that variables add later.
LABELS = (MAIN, "machine", "nodeLabels")
# It follows from the host's group, and no patch may contradict that.
MACHINE_TYPE = (MAIN, "machine", "type")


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
    return document_edits(generated.documents, live.documents)


def document_edits(generated: Mapping[str, Document], live: Mapping[str, Document]) -> list[Edit]:
    edits: list[Edit] = []
    for identity, document in {**generated, **live}.items():
        header = {} if identity == MAIN else {key: document[key] for key in IDENTITY_KEYS if key in document}
        before, after = generated.get(identity, ABSENT), live.get(identity, ABSENT)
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
    if is_section and path not in INDIVISIBLE:
        old = {} if before is ABSENT else before
        for key in {**old, **after}:
            yield from _walk((*path, key), old.get(key, ABSENT), after.get(key, ABSENT))
    else:
        # Talos appends to a list, and takes an empty value for no change.
        overrides = isinstance(after, bool) or (isinstance(after, (str, int, float)) and bool(after))
        yield path, after, before is not ABSENT and not overrides


def as_patches(edits: Sequence[Edit]) -> list[Document]:
    deletions: dict[str, Document] = defaultdict(dict)
    settings: dict[str, Document] = defaultdict(dict)
    for edit in edits:
        identity = edit.path[0]
        if edit.deletes:
            deletions[identity] = merged(deletions[identity], edit.as_patch(DELETE))
        if edit.value is not ABSENT:
            settings[identity] = merged(settings[identity], edit.as_patch(edit.value))
    return [*deletions.values(), *settings.values()]
