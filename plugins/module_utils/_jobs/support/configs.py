"""What a public report may show of a machine config or a patch: its structure, and the values on an allow-list."""

import re
from collections.abc import Collection
from typing import Any

from ..._config import paths
from ..._config.paths import Item, Path
from ..._config.redaction import HIDDEN, Redactor
from ..._config.secret_values import STRUCTURE, named_values
from ..._talos.machine_config import document_id
from .known_secrets import KnownSecrets, is_ordinary

# A value is shown only if every key on the way to it is one of these. None of them leads to a free-form mapping.
PUBLIC_KEYS = """
    apiVersion kind version name type machine cluster $patch enabled disabled mode auto size port ports protocol
    interval timeout image install installer disk diskSelector match wipe extensions provisioning minSize maxSize
    volumeType filesystem systemDiskEncryption state ephemeral encryption provider cipher keys slot mount
    network interfaces interface deviceSelector selector link links parent address addresses routes gateway destination
    source metric table mtu dhcp vip ip vlans vlanId vlanID vlanMode bond bondMode bridge lacpRate xmitHashPolicy miimon
    updelay downdelay hostname nameservers searchDomains domains time servers ntp bootTimeout kubespan wireguard peers
    listenPort allowedIPs ingress portSelector subnet except
    kubelet nodeIP validSubnets clusterDNS extraMounts features kubePrism hostDNS kernel modules certSANs certExtraSANs
    controlPlane endpoint localAPIServerPort clusterName dnsDomain podSubnets serviceSubnets cni apiServer
    controllerManager scheduler proxy coreDNS etcd advertisedSubnets listenSubnets discovery backendType backendPort
    admissionControl adminKubeconfig certLifetime kubernetesTalosAPIAccess allowedRoles allowedKubernetesNamespaces
"""
# Not even the keys below these are shown.
OPAQUE_KEYS = """
    env environment variables files configFiles inlineManifests manifest contents content pods pod extraKernelArgs args
    headers extraManifestHeaders annotations nodeAnnotations auth data stringData
"""
TALOS_DEFAULTS = re.compile(
    r"(?:ghcr\.io/siderolabs|registry\.k8s\.io|factory\.talos\.dev)/\S+|cluster\.local|PodSecurity|EPHEMERAL|STATE"
)
_PUBLIC, _OPAQUE = frozenset(PUBLIC_KEYS.split()), frozenset(OPAQUE_KEYS.split())


class ConfigFilter:
    def __init__(self, secrets: KnownSecrets, redactor: Redactor, secret_paths: Collection[str] | None) -> None:
        """`secret_paths` are the record's, if known: those that hold, or once held, a value from Vault or SOPS."""
        self._secrets, self._redactor, self._secret_paths = secrets, redactor, secret_paths
        self._plain: set[str] = set()

    def vouch_for(self, data: Any) -> None:
        """Note values that the user keeps unencrypted."""
        self._plain.update(value for _, value in named_values(data))

    def shown(self, document: Any) -> Any:
        """Return the document with all else hidden. What is hidden becomes a known secret."""
        self._redactor.learn(document)
        if not isinstance(document, dict):
            return self._hidden(document)
        return self._filtered(document, (document_id(document),), self._redactor.encrypted_values_in(document))

    def _filtered(self, value: Any, path: Path, encrypted: Collection[str]) -> Any:
        keys = [step for step in path[1:] if isinstance(step, str)]
        if value in (None, "", [], {}):
            return value
        if keys and keys[-1] in _OPAQUE:
            return self._hidden(value)
        if isinstance(value, dict):
            return {key: self._filtered(child, (*path, str(key)), encrypted) for key, child in value.items()}
        if isinstance(value, list):
            return [self._filtered(item, (*path, Item(index)), encrypted) for index, item in enumerate(value)]
        if isinstance(value, bool):
            return value
        is_public = (
            _PUBLIC.issuperset(keys) and str(value) not in encrypted and not self._was_encrypted(path, str(value))
        )
        return value if is_public else self._hidden(value)

    def _was_encrypted(self, path: Path, value: str) -> bool:
        if self._secret_paths is None:
            # Any value that no plain input has may come from an encrypted patch that is gone, or that cannot be opened.
            is_talos_own = path[-1] in STRUCTURE or is_ordinary(value) or bool(TALOS_DEFAULTS.fullmatch(value))
            return not (is_talos_own or value in self._plain or self._secrets.is_exempt(value))
        # The record names the items of a list in its own way, so a secret in one item hides the whole list.
        return paths.show(path).startswith(tuple(stored.partition("[")[0] for stored in self._secret_paths))

    def _hidden(self, value: Any) -> str:
        self._secrets.add_possible(value)
        return HIDDEN
