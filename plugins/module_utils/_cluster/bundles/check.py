"""Whether a secrets bundle is the one that the cluster runs with.

The record stores the bundle's fingerprint, so that one request answers this. The nodes' configs have the last word,
since a restore brings back an older record, and `talosctl rotate-ca` does not update it.
"""

from base64 import b64decode
from collections.abc import Iterable, Mapping
from typing import Any

from ..._base.errors import Problem, Refusal, Unreadable
from ..._base.parallel import read_each
from ..._clients.handshake import read_listener
from ..._clients.talos_api import TalosApi
from ..._clients.transport import Transport
from ..._config.patches.files import PatchFiles
from ..._config.paths import leaves
from ..._inventory.cluster import Node
from ..._talos.bundle import PLACES, Bundle, normalized, secrets_in_use
from ..._talos.machine_config import MAIN, MachineConfig
from ..api_servers import READ_TIMEOUT
from .stored import StoredBundles

FINGERPRINT = "bronze.talos/secrets-fingerprint"
# When no control plane answers, a few workers can still tell whether the Talos CA and the tokens are theirs.
WORKERS_ASKED = 8
Configs = Mapping[Node, MachineConfig]


def read_configs(talos: TalosApi, nodes: Iterable[Node]) -> dict[Node, MachineConfig]:
    """Return the configs of the nodes that answer and let this client in."""
    found = read_each(lambda node: talos.get(node.address, "machineconfig", MAIN, timeout=READ_TIMEOUT), nodes)
    return {node: MachineConfig(resources[0].spec) for node, resources in found.items()}


class BundleCheck:
    def __init__(self, transport: Transport, stored: StoredBundles, patch_files: PatchFiles) -> None:
        self._transport = transport
        self._stored = stored
        self._patch_files = patch_files

    def problem(self, bundle: Bundle, recorded: str | None, configs: Configs) -> Problem | None:
        if self.is_the_clusters(bundle, recorded, configs):
            return None
        differing = dict.fromkeys(name for each in configs.items() for name in self._differing(bundle, *each))
        if differing:
            evidence = f"the nodes have other secrets for {', '.join(differing)}"
        else:
            evidence = f"its fingerprint is {bundle.fingerprint}, and the cluster's is {recorded}"
        remedy = self._stored.remedy(lambda other: self.is_the_clusters(other, recorded, configs))
        cause = f"your secrets bundle is older than the cluster's, or was edited: {evidence}"
        return Problem(bundle.source, cause, remedy)

    def untrusted_remedy(self, address: str) -> str:
        """Return the remedy for a node whose certificate is not from the Talos CA of this run's secrets bundle."""
        try:
            listener = read_listener(self._transport, address)
        except Unreadable:
            return "After a rotation, get the new bundle from whoever made it."
        return self._stored.remedy(lambda other: listener.is_signed_by(other.certificate("os")))

    def is_the_clusters(self, bundle: Bundle, recorded: str | None, configs: Configs) -> bool:
        """`recorded` is the record's fingerprint, if that was read. With no evidence at all, any bundle passes."""
        if not configs:
            return recorded in (None, bundle.fingerprint)
        if recorded in (None, bundle.fingerprint):
            # One node that was installed with other secrets must not lock the right bundle out.
            return any(not self._differing(bundle, *each) for each in configs.items())
        return self.fits_all(bundle, configs)

    def fits_all(self, bundle: Bundle, configs: Configs) -> bool:
        return bool(configs) and not any(self._differing(bundle, *each) for each in configs.items())

    def _differing(self, bundle: Bundle, node: Node, config: MachineConfig) -> list[str]:
        live = secrets_in_use(config)
        return [
            name
            for name, places in PLACES.items()
            for place in places
            if place in live and normalized(live[place]) != bundle.at(place) and not self._is_patched(node, live[place])
        ]

    def _is_patched(self, node: Node, value: Any) -> bool:
        """A patch may set a secret, and the bundle's own value is then unused."""
        if isinstance(value, dict):
            encoded = value.get("crt") or value["key"]
            spellings = {encoded, b64decode(encoded).decode().strip()}
        else:
            spellings = {str(value)}
        try:
            patches = self._patch_files.for_node(node)
        except Refusal:
            return False
        return any(str(leaf).strip() in spellings for patch in patches for _, leaf in leaves(patch.data))
