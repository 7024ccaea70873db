"""A patch file for a later contract, which stands beside the file that it replaces."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..._base.versions import Minor

# After the first part of the name, so that rules for `*.sops.yaml` or `*.secret.yaml` hold for both files.
CONTRACT_TAG = re.compile(r"\.contract-v(\d+)\.(\d+)(?=\.)")


def contract_of(path: Path) -> Minor | None:
    match = CONTRACT_TAG.search(path.name)
    return Minor(int(match[1]), int(match[2])) if match else None


def original_of(path: Path) -> Path:
    if not contract_of(path):
        return path
    name = CONTRACT_TAG.sub("", path.name, count=1)
    return path.with_name(re.sub(r"(\.json)\.yaml$", r"\1", name, flags=re.IGNORECASE))


def variant_of(path: Path, contract: Minor) -> Path:
    """JSON has room for only one document, so its variant is YAML."""
    first, _, rest = original_of(path).name.partition(".")
    if rest.lower().endswith("json"):
        rest += ".yaml"
    return path.with_name(f"{first}.contract-{contract}.{rest}")


def in_force(paths: Iterable[Path], contract: Minor) -> list[Path]:
    """Return each file's newest form that the contract has reached, at the original's place in the order."""
    chosen: dict[Path, Path] = {}
    for since, path in sorted((contract_of(path) or Minor(0, 0), path) for path in paths):
        if since <= contract:
            chosen[original_of(path)] = path
    return [chosen[original] for original in sorted(chosen)]
