"""The part of a config change that could cut a node off, as a config of its own."""

from copy import deepcopy

from .._base.yaml_text import dig, dump_all
from .._talos.machine_config import MAIN, MachineConfig
from .compare import compare
from .impact import can_cut_off


def with_network_of(running: MachineConfig, wanted: MachineConfig) -> MachineConfig:
    """Return the running config with those settings of `wanted` that could cut the node off, and no others."""
    documents = deepcopy(running.documents)
    for difference in filter(can_cut_off, compare(running, wanted)):
        # A document is taken whole. In v1alpha1 the unit is one setting, such as machine.network.interfaces.
        *parents, key = map(str, difference.path[: 4 if difference.path[0] == MAIN else 1])
        section = documents
        for parent in parents:
            section = section.setdefault(parent, {})
        value = dig(wanted.documents, *parents, key)
        if value is None:
            section.pop(key, None)
        else:
            section[key] = value
    return MachineConfig(dump_all(documents.values()))
