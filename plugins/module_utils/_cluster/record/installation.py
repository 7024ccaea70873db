"""What was settled when a running cluster got its CNI: from the record, or else from what runs."""

from collections.abc import Mapping, Sequence

from ..._base.versions import Version
from ..._base.yaml_text import dig
from ..._clients.kubernetes import CONFIG_MAP
from ..._config.paths import Item
from ..._config.redaction import manifest_objects
from ..._contracts.network import Installation
from ..._talos.machine_config import CNI_MANIFEST_NAME, MachineConfig
from ..session import Session
from .format import Record


def read_installation(
    session: Session, record: Record, running: Version | None, configs: Sequence[MachineConfig], api_is_up: bool
) -> Installation:
    """`running` is the CNI's present version, and `configs` are those of the control planes."""
    config = _agent_config(session, configs, api_is_up)
    recorded = record.installation
    return Installation(
        first_version=min(filter(None, [recorded.first_version, running]), default=None),
        families=recorded.families or session.network.families_in(config),
        config=config,
    )


def _agent_config(session: Session, configs: Sequence[MachineConfig], api_is_up: bool) -> Mapping[str, str]:
    if not (agent := session.network.agent):
        return {}
    if api_is_up and (live := session.kubernetes.get(CONFIG_MAP, agent.config, agent.namespace)):
        return dict(dig(live, "data", default={}))
    for config in configs:
        objects = manifest_objects(config.inline_manifests.get(CNI_MANIFEST_NAME)) or {}
        if inline := objects.get(Item(f"ConfigMap/{agent.namespace}/{agent.config}")):
            return dict(dig(inline, "data", default={}))
    return {}
