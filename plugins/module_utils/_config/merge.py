"""Layering patches through talosctl, and finding the patch to blame when it objects."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import yaml

from .._clients.talosctl import ConfigRejected, Talosctl
from .._model import yaml_text
from .._model.errors import Problem, Refusal
from .._model.machine_config import MachineConfig
from .deletions import has_deletions, without_idle_deletions
from .json_patch import apply_json_patch
from .patch import Patch
from .paths import leaves, show

UNKNOWN_KEYS = "unknown keys found during decoding:"
REMEDIES = {
    "static hostname is already set": "Remove machine.network.hostname, and set talos_hostname instead.",
    "not registered": "Check the kind's spelling, and that talosctl is as new as the nodes.",
}
# Enough for any real folder, and few enough for the usual limit on open files.
MOST_PATCHES_A_CALL = 50


def merge(talosctl: Talosctl, base: MachineConfig, patches: Sequence[Patch]) -> MachineConfig:
    try:
        return _apply(talosctl, base, patches)
    except ConfigRejected as error:
        problems = list(_rejected_patches(talosctl, base, patches))
        raise Refusal(*(problems or [Problem("the patches together", without_values(str(error)))])) from None


def validation_problems(
    talosctl: Talosctl, base: MachineConfig, patches: Sequence[Patch], result: MachineConfig
) -> list[Problem]:
    """Each error goes to the patch after which it appears for good: a later patch may mend an earlier one's."""
    errors = talosctl.validation_errors(result.text)
    if not errors:
        return []
    culprits: dict[str, str] = {}
    config = base
    for patch in patches:
        config = _apply(talosctl, config, [patch])
        present = talosctl.validation_errors(config.text)
        culprits = {error: culprits.get(error, patch.origin.source) for error in errors if error in present}
    return [_problem(culprits.get(error, "the rendered config"), error) for error in errors]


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
        return MachineConfig(talosctl.patch(apply_json_patch(config, patch).text, []))
    text = without_idle_deletions(patch, config)
    return config if text is None else MachineConfig(talosctl.patch(config.text, [text]))


def _rejected_patches(talosctl: Talosctl, config: MachineConfig, patches: Sequence[Patch]) -> Iterator[Problem]:
    for patch in patches:
        try:
            config = _apply(talosctl, config, [patch])
        except ConfigRejected as error:
            yield _problem(patch.origin.source, str(error))


def _problem(source: str, complaint: str) -> Problem:
    remedy = next((remedy for words, remedy in REMEDIES.items() if words in complaint), "")
    return Problem(source, without_values(complaint), remedy)


def without_values(complaint: str) -> str:
    """talosctl echoes the value of a misspelt or mistyped key, which may be a password."""
    if UNKNOWN_KEYS in complaint:
        try:
            keys = [show(path) for path, _ in leaves(yaml_text.load(complaint.partition(UNKNOWN_KEYS)[2]))]
        except yaml.YAMLError:
            keys = []
        # Without a space after its colon, the value is part of the key.
        names = ", ".join(re.sub(r"([:= ]).+", r"\1<value>", key) for key in keys)
        return f"Talos does not know the key {names}".rstrip()
    complaint = re.sub(r" `[^`]*`", "", complaint)
    complaint = re.sub(
        r"error decoding \S* to \S+ yaml: unmarshal errors:|error decoding document |/v1alpha1/ ", "", complaint
    )
    return " ".join(complaint.replace("(line 1): ", "").split())
