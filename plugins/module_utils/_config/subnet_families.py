"""The IP families of the pod and service subnets, read from the patches.

The CNI's manifest is part of a control plane's config, so its families must be known before that is rendered. An export
renders no config at all.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import jsonpatch

from .._base.yaml_text import dig, nest
from .._contracts.network import Families
from .._talos.machine_config import MAIN
from .patches.merge import FAILURES
from .patches.patch import Patch
from .subnets import DEFAULT_SUBNETS, PODS, SERVICES


def pod_families(patches: Iterable[Patch]) -> Families:
    return frozenset(_families(patches, PODS))


def primary_family(patches: Iterable[Patch]) -> int:
    """Return the family of the first service subnet, which a Service gets by default."""
    return _families(patches, SERVICES)[0]


def _families(patches: Iterable[Patch], key: str) -> list[int]:
    """Unlike most lists, these two are replaced by each patch that has them."""
    default, path = [DEFAULT_SUBNETS[key]], ("cluster", "network", key)
    subnets: Any = default
    for patch in patches:
        if patch.is_json_patch:
            subnets = _after_operations(path, subnets, patch.data)
        elif patch.target == MAIN:
            subnets = dig(patch.data, *path) or subnets
        elif patch.target == "KubeNetworkConfig":
            subnets = patch.data.get(key) or subnets
        if not subnets or not isinstance(subnets, list):
            subnets = default
    return [6 if ":" in str(subnet) else 4 for subnet in subnets]


def _after_operations(path: tuple[str, ...], subnets: list[Any], operations: list[Any]) -> Any:
    main = nest(path, subnets)
    for operation in operations:
        # An operation on any other part of the config fails here.
        with suppress(*FAILURES):
            main = jsonpatch.apply_patch(main, [operation])
    return dig(main, *path)
