"""v1alpha1 sections on a contract that has documents for them. Talos takes one once its document is deleted."""

from collections.abc import Iterator, Sequence

from ..._base.errors import Problem
from ..._base.yaml_text import dig
from ..._talos.forms import REPLACED_SECTIONS
from ..._talos.machine_config import MAIN, MachineConfig
from .origins import touches
from .patch import Patch


def kinds_for(patch: Patch) -> set[str]:
    """Return the kinds that replace the sections which the patch sets."""
    return {kind for section, kind in REPLACED_SECTIONS.items() if _sets(patch, section)}


def kinds_given_up(patches: Sequence[Patch]) -> set[str]:
    """Return the kinds whose document the patches delete, and whose section they set in its place."""
    ends_deleted = {patch.target: dig(patch.data, "$patch") == "delete" for patch in patches}
    deleted = {kind for kind in REPLACED_SECTIONS.values() if ends_deleted.get(kind)}
    return {kind for kind in deleted if any(kind in kinds_for(patch) for patch in patches)}


def outdated_forms(patch: Patch, config: MachineConfig) -> Iterator[Problem]:
    """Yield the patch's sections that stand beside their document in the merged config."""
    found: list[str] = []
    for section, kind in REPLACED_SECTIONS.items():
        is_left = dig(config.main, *section.split(".")) is not None and any(config.of_kind(kind))
        if is_left and _sets(patch, section) and not any(each.startswith(f"{section}.") for each in found):
            found.append(section)
            cause = f"Talos does not take {section} beside a {kind} document"
            remedy = f"Use a {kind} document instead, or delete that document with `$patch: delete`."
            yield Problem(patch.origin.source, cause, remedy)


def _sets(patch: Patch, section: str) -> bool:
    return touches(patch, (MAIN, *section.split(".")))
