"""Differences as an operator sees them: redacted, with their origin and impact."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._base import yaml_text
from .._base.versions import Minor
from . import paths
from .compare import ABSENT, Difference
from .impact import Impact, can_cut_off, impact_of
from .patches.origins import BASE, origins_of, touches
from .patches.patch import Origin, Patch
from .redaction import HIDDEN, MANIFEST_KEYS, is_secret_flag, manifest_objects, redact
from .secret_values import named_values

LONGEST_VALUE_LINES = 40
LONGEST_LINE = 200


@dataclass(frozen=True)
class Change:
    """A change without secrets. `before` and `after` are YAML, or None for a side that lacks the value."""

    path: str
    before: str | None
    after: str | None
    impact: Impact
    can_cut_off: bool
    origins: tuple[Origin, ...]

    def as_result(self) -> dict[str, Any]:
        return {
            "path": self.path,
            "before": self.before,
            "after": self.after,
            "impact": self.impact.name.lower(),
            "try_mode": self.can_cut_off,
            "origins": [{"layer": origin.layer, "source": origin.source} for origin in self.origins],
        }

    def lines(self, with_impact: bool = True) -> Iterator[str]:
        impact = self.impact.value + (", in try mode" if self.can_cut_off else "")
        source = "; ".join(map(str, self.origins)) or "no patch sets it any more"
        yield f"@@ {self.path} ({f'{impact}; ' if with_impact else ''}{source})"
        for sign, text in (("-", self.before), ("+", self.after)):
            yield from (f"{sign} {line}".rstrip() for line in (text or "").splitlines())


class FormerSecret(Difference):
    """A difference whose old value may have come from Vault or SOPS."""


def sets_secret(difference: Difference, patches: Sequence[Patch]) -> bool:
    """Return whether the new value comes from Vault or SOPS."""
    path, after = difference.path, difference.after
    if any(origin.is_encrypted for origin in origins_of(path, patches, after)):
        return True
    secrets = {value for patch in patches if patch.secrets and touches(patch, path) for value in patch.secrets}
    return bool(secrets) and any(value in secrets for _, value in named_values(after))


def has_left_patches(difference: Difference, patches: Sequence[Patch]) -> bool:
    """Return whether the old value, or an item of it, is removed and no patch replaces it."""
    before, after = difference.before, difference.after
    if isinstance(before, list) and isinstance(after, list) and _lacking(before, after):
        return True
    return after is ABSENT or not origins_of(difference.path, patches, after)


def describe(difference: Difference, patches: Sequence[Patch], talos: Minor) -> Change:
    path, before, after = difference.path, difference.before, difference.after
    # A command line is shown whole, since only the flag before it marks a value as secret.
    if isinstance(before, list) and isinstance(after, list) and not any(map(is_secret_flag, before + after)):
        removed, added = _lacking(before, after), _lacking(after, before)
        if removed or added:
            before, after = removed or ABSENT, added or ABSENT
    origins = origins_of(path, patches, after)
    if after is ABSENT and isinstance(difference.after, list):
        origins = []
    elif after is not ABSENT and not origins:
        origins = [BASE]
    shown = _masked(difference, before, after, patches)
    return Change(paths.show(path), *shown, impact_of(difference, talos), can_cut_off(difference), tuple(origins))


def masked_values(difference: Difference, patches: Sequence[Patch]) -> tuple[str | None, str | None]:
    """Return the whole old and new value as YAML with secrets masked, or None for a side that lacks the value."""
    return _masked(difference, difference.before, difference.after, patches)


def masked_data(difference: Difference, patches: Sequence[Patch]) -> tuple[Any, Any]:
    """Return the same as `masked_values`, but as data."""
    return _masked(difference, difference.before, difference.after, patches, show=_as_data)


def _masked(
    difference: Difference,
    before: Any,
    after: Any,
    patches: Sequence[Patch],
    show: Callable[[Any, paths.Path], Any] | None = None,
) -> tuple[Any, Any]:
    """`before` and `after` are the parts of the difference's values that are to be shown, by default as YAML."""
    show = show or _shown
    path = difference.path
    is_secret = sets_secret(replace(difference, after=after), patches)
    # What has left an encrypted file, or is overridden, no longer shows where it came from.
    encrypted = [patch for patch in patches if patch.origin.is_encrypted]
    was_secret = (
        is_secret
        or isinstance(difference, FormerSecret)
        or any(touches(patch, path) for patch in encrypted)
        or (bool(encrypted) and has_left_patches(difference, patches))
    )
    return (
        HIDDEN if was_secret and before is not ABSENT else show(before, path),
        HIDDEN if is_secret and after is not ABSENT else show(after, path),
    )


def _lacking(items: list[Any], others: list[Any]) -> list[Any]:
    unmatched, lacking = list(others), []
    for item in items:
        if item in unmatched:
            unmatched.remove(item)
        else:
            lacking.append(item)
    return lacking


def _as_data(value: Any, path: paths.Path) -> Any:
    return None if value is ABSENT else _abridged(redact(value, path))


def _shown(value: Any, path: paths.Path) -> str | None:
    if value is ABSENT:
        return None
    lines = yaml_text.dump(_as_data(value, path)).removesuffix("...\n").splitlines()
    shown = [line if len(line) <= LONGEST_LINE else f"{line[:LONGEST_LINE]}..." for line in lines[:LONGEST_VALUE_LINES]]
    if len(lines) > LONGEST_VALUE_LINES:
        shown.append(f"... and {len(lines) - LONGEST_VALUE_LINES} more lines")
    return "\n".join(shown)


def _abridged(value: Any) -> Any:
    """Replace a long manifest with the list of its objects, which says more than its first lines."""
    if not isinstance(value, dict):
        return value
    for key in MANIFEST_KEYS:
        if (objects := manifest_objects(value.get(key))) and value[key].count("\n") > LONGEST_VALUE_LINES:
            return {**value, key: [str(item.name) for item in objects]}
    return value
