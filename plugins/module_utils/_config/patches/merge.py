"""Layering patches through talosctl, and finding the patch to blame when it objects."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ..._base.errors import Problem, Refusal
from ..._clients.talosctl import ConfigRejected, Talosctl
from ..._talos.machine_config import MachineConfig
from .deletions import has_deletions, without_idle_deletions
from .json_patch import apply_json_patch
from .patch import Patch
from .talosctl_errors import explained, rejection, without_values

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
        config = merge(talosctl, config, [patch])
        present = talosctl.validation_errors(config.text)
        culprits = {error: culprits.get(error, patch.origin.source) for error in errors if error in present}
    return [explained(culprits.get(error, "the rendered config"), error) for error in errors]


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
            yield rejection(patch, str(error), talosctl.version, was_sent_verbatim=_is_sent_verbatim(patch, config))


def _is_sent_verbatim(patch: Patch, config: MachineConfig) -> bool:
    is_pruned = has_deletions(patch) and without_idle_deletions(patch, config) != patch.text
    return patch.is_verbatim and not patch.is_json_patch and not is_pruned
