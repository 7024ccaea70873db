"""The IP families of the pod subnets, read from the patches.

The CNI's manifest is part of a control plane's config, so its families must be known before that is rendered.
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
from .subnets import DEFAULT_SUBNETS, PODS

IN_MAIN_DOCUMENT = ("cluster", "network", PODS)


def pod_families(patches: Iterable[Patch]) -> Families:
    """Unlike most lists, this one is replaced by each patch that has it."""
    default = [DEFAULT_SUBNETS[PODS]]
    subnets: Any = default
    for patch in patches:
        if patch.is_json_patch:
            subnets = _after_operations(subnets, patch.data)
        elif patch.target == MAIN:
            subnets = dig(patch.data, *IN_MAIN_DOCUMENT) or subnets
        elif patch.target == "KubeNetworkConfig":
            subnets = patch.data.get(PODS) or subnets
        if not subnets or not isinstance(subnets, list):
            subnets = default
    return frozenset(6 if ":" in str(subnet) else 4 for subnet in subnets)


def _after_operations(subnets: list[Any], operations: list[Any]) -> Any:
    main = nest(IN_MAIN_DOCUMENT, subnets)
    for operation in operations:
        # An operation on any other part of the config fails here.
        with suppress(*FAILURES):
            main = jsonpatch.apply_patch(main, [operation])
    return dig(main, *IN_MAIN_DOCUMENT)
