"""What talosctl says of a patch, without the patch's values and with its file's lines."""

import re

import yaml

from ..._base import yaml_text
from ..._base.errors import Problem
from ..._base.versions import Minor, Version
from ..paths import Item, Path, leaves, show
from .introduced_in import FLAG_LISTS, release_needed
from .patch import Patch

UNKNOWN_KEYS = "unknown keys found during decoding:"
UNKNOWN_KIND = "not registered"
REMEDIES = {
    "static hostname is already set": "Remove machine.network.hostname, and set talos_hostname instead.",
    UNKNOWN_KIND: "Check the kind's spelling, and that the node's talos_version knows it.",
    UNKNOWN_KEYS: "Check its spelling, and that the node's talos_version knows it.",
}
# talosctl 1.14 says "construct" where older ones say "unmarshal".
PREAMBLE = re.compile(
    r"error decoding \S* to \S+ yaml: (?:unmarshal|construct) errors:|error decoding document |/v1alpha1/ "
    r"|\(line \d+\): "
)
# Go shows ten bytes of a value at most, which may hold a backtick.
QUOTED_VALUE = re.compile(r" `.{0,10}`(?= into )| `[^`]*`", re.DOTALL)
# A password that starts with `!` is read as a tag.
OWN_TAG = re.compile(r"(cannot (?:unmarshal|construct)) !(?!!(?:str|int|float|bool|null|timestamp|seq|map) )\S+")
LINE = re.compile(r"( at )?\bline (\d+)(:?)")


def explained(source: str, error_text: str) -> Problem:
    remedy = next((remedy for words, remedy in REMEDIES.items() if words in error_text), "")
    return Problem(source, without_values(error_text), remedy)


def rejection(patch: Patch, error_text: str, client: Version, *, was_sent_verbatim: bool) -> Problem:
    problem = explained(patch.origin.source, error_text)
    cause, remedy = problem.cause, problem.remedy
    if newer_field := _newer_field(patch, error_text, client.series):
        what, release = newer_field
        cause = f"talosctl {client} is too old for {what}"
        remedy = f"Use it only on nodes whose talos_version is {release} or later."
    return Problem(problem.subject, _located(cause, patch, was_sent_verbatim), remedy)


def unknown_keys(error_text: str) -> list[Path]:
    """Return the paths of the unknown keys. talosctl omits valid list items, so indexes differ from the patch's."""
    try:
        return [path for path, _ in leaves(yaml_text.load(error_text.partition(UNKNOWN_KEYS)[2])) if path]
    except yaml.YAMLError:
        return []


def key_name(key: Path) -> str:
    # Without a space after its colon, the value is part of the key.
    return re.sub(r"([:= ]).+", r"\1<value>", show(key))


def without_values(error_text: str) -> str:
    """talosctl echoes the value of a misspelt or mistyped key, which may be a password."""
    if UNKNOWN_KEYS in error_text:
        return f"Talos does not know the key {', '.join(map(key_name, unknown_keys(error_text)))}".rstrip()
    error_text = OWN_TAG.sub(r"\1 a !tag", QUOTED_VALUE.sub("", error_text))
    return " ".join(PREAMBLE.sub("", error_text).split())


def _newer_field(patch: Patch, error_text: str, client: Minor) -> tuple[str, Minor] | None:
    keys = [path for path, _ in leaves(patch.data)]
    if UNKNOWN_KIND in error_text and (release := release_needed(patch.target, keys, client)):
        return f"the kind {patch.data['kind']}", release
    new_keys = [key for key in unknown_keys(error_text) if release_needed(patch.target, [key], client)]
    if release := release_needed(patch.target, new_keys, client):
        return f"the key {', '.join(map(key_name, new_keys))}", release
    has_flag_list = any(key[-3:-2] == ("extraArgs",) and isinstance(key[-1], Item) for key in keys)
    if has_flag_list and "!!seq into string" in error_text and client < FLAG_LISTS:
        return "a list as the value of a flag", FLAG_LISTS
    return None


def _located(cause: str, patch: Patch, was_sent_verbatim: bool) -> str:
    """talosctl counts lines from the start of the one document that it was given."""
    if was_sent_verbatim and LINE.search(cause):
        cause = LINE.sub(lambda line: f"{line[1] or ''}line {int(line[2]) + patch.first_line - 1}{line[3]}", cause)
    else:
        cause = " ".join(LINE.sub("", cause).split())
        if patch.first_line == 1:
            return cause
        cause = f"{cause}, in the document at line {patch.first_line}"
    return f"once rendered, {cause}" if patch.origin.is_template else cause
