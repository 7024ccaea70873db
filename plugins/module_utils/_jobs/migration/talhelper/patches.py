"""The texts that a talconfig.yaml holds or names with `@`, as talhelper would pass them on."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from yaml import ScalarNode

from ...._base.commands import command
from ...._base.errors import Problem, Refusal, collecting
from ...._clients.talosctl import ConfigRejected, Talosctl
from ...._config import paths
from ...._config.patches.introduced_in import release_needed
from ...._config.patches.merge import MOST_PATCHES_A_CALL
from ...._config.patches.patch import Origin, Patch, parse_patches
from ...._config.patches.talosctl_errors import key_name, unknown_keys
from ...._talos.machine_config import MAIN
from ..drafts.draft import as_name, file_stem
from ..drafts.go_yaml import compose_all, is_rewritten_alike, rewritten
from ..drafts.layout import Level, Piece
from ..drafts.texts import patch_text
from .project import Project

# How people write braces that are not meant for talhelper: {{ "{{" }} or {{ `{{ .Values.x }}` }}.
GO_LITERAL = re.compile(r'\{\{\s*(?:"([^"\\\n]*)"|`([^`]*)`)\s*\}\}')
# What Talos's own loader takes for the name of a file, even without `@`.
BARE_PATH = re.compile(r"[^\[{ \n][^ \n]*")
GO_TEMPLATE = "it holds a Go template, so it is not carried over", "Write it as a .j2 patch."

EMPTY_CONFIG = "version: v1alpha1\nmachine: {}\ncluster: {}\n"


def without_go_literals(text: str) -> str | None:
    """Unquote literal braces. Return None for a real template, which only talhelper can render."""
    if "{{" in GO_LITERAL.sub("", text):
        return None
    return GO_LITERAL.sub(lambda match: match[1] or match[2] or "", text)


class Texts:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.problems: list[Problem] = []
        self.leftovers: list[Problem] = []

    def patches(self, entries: Sequence[str], place: str, level: Level) -> Iterator[Piece]:
        for index, entry in enumerate(entries):
            with collecting(self.problems):
                if entry.startswith("@"):
                    yield from self._from_file(entry, f"{place}[{index}]", level, substitutes=True)
                elif BARE_PATH.fullmatch(entry):
                    yield from self._from_bare_path(entry, f"{place}[{index}]", level)
                else:
                    yield from self._piece(f"{place}[{index}]", level, entry, None, substitutes=False)

    def extra_manifests(self, entries: Sequence[str], place: str, level: Level) -> Iterator[Piece]:
        for index, entry in enumerate(entries):
            with collecting(self.problems):
                yield from self._from_file(entry, f"{place}[{index}]", level, substitutes=False)

    def content(self, value: str, source: str, substitutes: bool) -> str | None:
        """Return the content of a machine file or an inline manifest, or None if it cannot be carried over."""
        if not value.startswith("@"):
            return value
        path = self._project.locate(value)
        with collecting(self.problems):
            file = self._project.sources.read(path)
            text = self._filled_content(file.text, path, source) if substitutes else file.text
            return self._project.sources.taint(text, path) if file.ciphertext else text
        return None

    def _filled_content(self, text: str, path: Path, source: str) -> str:
        """Whatever its format, talhelper takes it for YAML, and writes it anew."""
        bare = rewritten(text, str(path))
        if bare != text and any(isinstance(root, ScalarNode) for root in compose_all(text, str(path))):
            cause = f"as in talhelper, {path.name} is read as YAML, which joins its lines and drops its comments"
            self.leftovers.append(Problem(source, cause, "Correct the patch if the nodes should get it whole."))
        elif not is_rewritten_alike(text):
            cause = f"talhelper writes {path.name} anew, and may lay out its folded texts, tags or symbols otherwise"
            self.leftovers.append(Problem(source, cause, f"Check it with {command('plan')}."))
        return self._project.substitution.in_text(bare, str(path))

    def plain_values(self, values: Mapping[str, str] | None, source: str) -> dict[str, str]:
        """Return the labels or annotations that are not templates."""
        texts = {key: without_go_literals(value) for key, value in (values or {}).items()}
        self.leftovers += (Problem(f"{source}.{key}", *GO_TEMPLATE) for key, text in texts.items() if text is None)
        return {key: text for key, text in texts.items() if text is not None}

    def _from_file(self, reference: str, source: str, level: Level, substitutes: bool) -> Iterator[Piece]:
        path = self._project.locate(reference)
        file = self._project.sources.read(path)
        for each in self._piece(source, level, file.text, path, substitutes):
            if file.ciphertext:
                self._project.sources.taint(each.text, path)
            yield each

    def _from_bare_path(self, name: str, source: str, level: Level) -> Iterator[Piece]:
        """talhelper leaves such a file to Talos, so it is neither decrypted nor filled in."""
        path = self._project.locate(name)
        if (file := self._project.sources.read(path)).ciphertext:
            raise Refusal(Problem(source, f"{path.name} is encrypted with SOPS", "Put @ before its name."))
        yield from _as_piece(source, level, file.text, path)

    def _piece(self, source: str, level: Level, raw: str, path: Path | None, substitutes: bool) -> Iterator[Piece]:
        text = without_go_literals(raw)
        if text is None:
            self.leftovers.append(Problem(f"{source} ({path.name})" if path else source, *GO_TEMPLATE))
            return
        if substitutes:
            text = self._project.substitution.in_yaml(text, str(path))
        yield from _as_piece(source, level, text, path)


def _as_piece(source: str, level: Level, text: str, path: Path | None) -> Iterator[Piece]:
    if parsed := parse_patches(Origin(level, str(path or source)), text):
        name = file_stem(path) if path else as_name(_topic(parsed[0]))
        yield Piece(source, level, f"{name}.yaml", text if text.endswith("\n") else _with_final_newline(text))


def _with_final_newline(text: str) -> str:
    """Add a final newline, unless it would change a block of text at the patch's end."""
    as_given, ended = (parse_patches(Origin("", ""), each) for each in (text, f"{text}\n"))
    return f"{text}\n" if [each.data for each in as_given] == [each.data for each in ended] else text


def _topic(patch: Patch) -> str:
    """Return a file name for the patch, such as `machine-kubelet`."""
    if patch.is_json_patch:
        return "-".join(str(patch.data[0].get("path")).split("/")[1:3])
    if patch.target != MAIN:
        return patch.target
    section, content = next(iter(patch.data.items()))
    return f"{section}-{next(iter(content))}" if isinstance(content, dict) and content else str(section)


def without_unknown_keys(talosctl: Talosctl, pieces: Iterable[Piece], leftovers: list[Problem]) -> dict[Piece, Piece]:
    """Return a replacement for each piece with keys that Talos does not know, since talhelper drops such keys."""
    replacements = {}
    for piece in _suspects(talosctl, [each for each in dict.fromkeys(pieces) if each.is_from_fields]):
        documents = []
        for patch in piece.patches:
            document = patch.data
            for key in _outsiders(talosctl, patch):
                document = _without(document, key)
                cause = f"Talos does not know the key {key_name(key)}, so it is left out, as talhelper does"
                leftovers.append(Problem(piece.source, cause))
            documents.append(document)
        replacements[piece] = replace(piece, text=patch_text(documents))
    return replacements


def _suspects(talosctl: Talosctl, pieces: Sequence[Piece]) -> Iterator[Piece]:
    """Most projects have no such key, which one call shows for many pieces."""
    for start in range(0, len(pieces), MOST_PATCHES_A_CALL):
        batch = pieces[start : start + MOST_PATCHES_A_CALL]
        if _error_text(talosctl, [each.text for each in batch]):
            yield from (each for each in batch if unknown_keys(_error_text(talosctl, [each.text])))


def _outsiders(talosctl: Talosctl, patch: Patch) -> list[paths.Path]:
    """Return the unknown keys, but not those of a newer Talos. A key counts in every item of a list."""
    keys = unknown_keys(_error_text(talosctl, [patch.text]))
    strange = (key for key in keys if not release_needed(patch.target, [key], talosctl.version.series))
    return list(dict.fromkeys(tuple(step for step in key if isinstance(step, str)) for key in strange))


def _error_text(talosctl: Talosctl, texts: Sequence[str]) -> str:
    try:
        talosctl.patch(EMPTY_CONFIG, texts)
    except ConfigRejected as error:
        return str(error)
    return ""


def _without(value: Any, key: paths.Path) -> Any:
    """Remove the key, and any section that this empties, since the unknown key may be any in the path."""
    if isinstance(value, list):
        return [kept for item in value if (kept := _without(item, key)) != {}]
    if not isinstance(value, dict):
        return value
    result = {}
    for name, child in value.items():
        if str(name) != key[0]:
            result[name] = child
        elif key[1:] and (kept := _without(child, key[1:])):
            result[name] = kept
    return result
