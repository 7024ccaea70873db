"""What a config makes a node do, in one layout for all contracts, with what the old layouts imply filled in."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from ..._base.versions import HOSTNAME_DOCUMENT_CONTRACT, KUBERNETES_DOCUMENTS_CONTRACT, Minor
from ..._base.yaml_text import Document, dig, merged, nest
from ..._inventory.cluster import url_host
from ..._talos.bundle import Bundle
from ..._talos.forms import CONTROLPLANE_KINDS, DELETE
from ..._talos.machine_config import API_SERVER_PORT, MAIN, MachineConfig, document_id
from ..patches.bundle_references import with_references
from ..patches.edits import as_patches, document_edits
from ..patches.patch import Patch
from .api_server import DEFAULT_AUTHORIZERS, authentication
from .rewriting import UNSET, Unclear, header
from .translation import CONTROL_PLANE, FLANNEL, SWITCHES, Crossing, translate

Documents = dict[str, Document]

FIRST_CONTRACT = Minor(1, 0)
AUDIT_POLICY = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata"}]}
NETWORK = {"dnsDomain": "cluster.local", "podSubnets": ["10.244.0.0/16"], "serviceSubnets": ["10.96.0.0/12"]}
# What a document means by leaving a field out.
DEFAULTS: Documents = {
    **{kind: {"enabled": True} for kind in SWITCHES.values()},
    "KubeAPIServerConfig": {"apiPort": API_SERVER_PORT, "startupProbes": True},
    "UnattendedInstallConfig": {"provisioning": {"wipe": True}},
}

# The inventory fills these in under every contract.
FROM_VARIABLES = ("UnattendedInstallConfig", "KubeClusterConfig")


def restated(config: MachineConfig, contract: Minor) -> tuple[Documents, dict[str, Any]]:
    """Return the documents in that contract's layout and in one spelling, and the settings that do not fit it."""
    has_documents = contract >= KUBERNETES_DOCUMENTS_CONTRACT
    config = _spelt_out(config) if has_documents else config
    rewriting = translate(config.main, Crossing(FIRST_CONTRACT, contract))
    documents = {identity: {**header(identity), **fields} for identity, fields in _implied(config, contract)}
    for patch in rewriting.documents:
        identity = document_id(patch)
        if "$patch" in patch:
            documents.pop(identity, None)
        else:
            documents[identity] = _patched(documents.get(identity, {}), patch)
    for identity, own in config.documents.items():
        documents[identity] = rewriting.rest if identity == MAIN else merged(documents.get(identity, {}), own)
    if has_documents:
        for kind, defaults in DEFAULTS.items():
            documents[kind] = merged({**header(kind), **defaults}, documents.get(kind, {}))
    _drop_what_is_idle(documents, config)
    return documents, rewriting.lost


def meaning(config: MachineConfig) -> Documents:
    """Return documents shaped like the newest contract's, so that paths are judged and redacted as in a config."""
    documents, lost = restated(config, KUBERNETES_DOCUMENTS_CONTRACT)
    # Left out, these are off in the old form. The documents have them on.
    for path, kind in (
        ("machine.kubelet.disableManifestsDirectory", "KubeletConfig"),
        ("machine.install.grubUseUKICmdline", "UnattendedInstallConfig"),
    ):
        if kind not in config.documents and not dig(config.main, *path.split(".")):
            lost[path] = False
    main = documents[MAIN]
    for path, value in lost.items():
        main = merged(main, nest(path.split("."), value))
    urls = sorted(dig(main, "cluster", "extraManifests", default=[]))
    documents[MAIN] = merged(main, {"cluster": {"inlineManifests": [], "extraManifests": urls}})
    for name, text in config.inline_manifests.items():
        documents[f"KubeInlineManifestConfig/{name}"] = {"manifest": text}
    if authorizers := [identity for identity in documents if identity.startswith("KubeAuthorizerConfig/")]:
        documents["KubeAuthorizerConfig"] = {"order": authorizers}
    for identity, document in documents.items():
        if document.get("kind") == "DiscoveryServiceConfig" and "endpoint" in document:
            documents[identity] = {**document, "endpoint": _discovery_address(str(document["endpoint"]))}
    if "KubeAPIServerConfig" in documents:
        documents["KubeAPIServerConfig"]["trustsHostCAs"] = "KubeAPIServerConfig" in config.documents
    if dig(documents, "KubeProxyConfig", "enabled"):
        documents["KubeProxyConfig"]["readsConfigFile"] = "KubeProxyConfig" in config.documents
    return documents


def in_both_layouts(patches: Sequence[Patch]) -> list[Patch]:
    """Add each patch's translation, so that a path into `meaning` finds its patch in either layout."""
    found = []
    for patch in patches:
        found.append(patch)
        if patch.target == MAIN and not patch.is_json_patch:
            with suppress(Unclear):
                rewriting = translate(patch.data, Crossing(FIRST_CONTRACT, KUBERNETES_DOCUMENTS_CONTRACT))
                for document in rewriting.documents:
                    found.append(replace(Patch.from_data(patch.origin, document), secrets=patch.secrets))
    return found


def _discovery_address(endpoint: str) -> str:
    """Return what Talos uses of a discovery endpoint: the host, the port, and whether to use TLS.

    talosctl merges a URL field by field, so a patch without a path keeps the trailing slash of the generated endpoint.
    """
    try:
        url = urlsplit(endpoint)
        port = url.port
    except ValueError:
        return endpoint
    if not url.hostname:
        return endpoint
    if url.scheme == "http":
        return f"http://{url_host(url.hostname)}:{port or 80}"
    return f"https://{url_host(url.hostname)}:{port or 443}"


def _spelt_out(config: MachineConfig) -> MachineConfig:
    """Write out the switches that a whole config implies by leaving them out, and drop what Talos ignores."""
    main = config.main
    if dig(main, "machine", "features", "kubePrism"):
        main = merged({"machine": {"features": {"kubePrism": {"enabled": False}}}}, main)
    if dig(main, "cluster", "discovery"):
        unstated = {"enabled": False, "registries": {"kubernetes": {"disabled": False}}}
        main = merged({"cluster": {"discovery": unstated}}, main)
    if "KubeAPIServerCAConfig" in config.documents:
        main = merged(main, {"cluster": {"acceptedCAs": []}})
    if "KubeAPIServerConfig" not in config.documents:
        config = config.with_document("KubeAuthenticationConfig", {})
    return config.with_document(MAIN, main)


def _implied(config: MachineConfig, contract: Minor) -> Iterator[tuple[str, Document]]:
    """Yield the documents that Talos assumes where a section of the main document stands in for one."""
    if dig(config.main, "machine", "features", "stableHostname") and contract >= HOSTNAME_DOCUMENT_CONTRACT:
        yield "HostnameConfig", {"auto": "stable"}
    if contract < KUBERNETES_DOCUMENTS_CONTRACT:
        return
    node_metadata = {"labels": {CONTROL_PLANE: ""}, "taints": {CONTROL_PLANE: "NoSchedule"}}
    implied: dict[str, Documents] = {
        "UnattendedInstallConfig": {"UnattendedInstallConfig": {"provisioning": {"wipe": False}}},
        "KubeNodeConfig": {"KubeNodeConfig": node_metadata if config.is_controlplane else {}},
        "KubeNetworkConfig": {"KubeNetworkConfig": NETWORK, "KubeFlannelCNIConfig": FLANNEL},
        "KubeAuditPolicyConfig": {"KubeAuditPolicyConfig": {"configuration": AUDIT_POLICY}},
        "KubeServiceAccountConfig": {"KubeServiceAccountConfig": {"issuer": {"issuerURL": config.endpoint}}},
        "KubeAPIServerConfig": {
            "KubeAPIServerConfig": {"startupProbes": False},
            "KubeAuthenticationConfig": {"configuration": authentication()},
            **{f"KubeAuthorizerConfig/{each['name']}": dict(each) for each in DEFAULT_AUTHORIZERS},
        },
    }
    for kind, documents in implied.items():
        if kind not in config.documents:
            yield from documents.items()


def _patched(document: Document, patch: Document) -> Document:
    result = dict(document)
    for key, value in patch.items():
        if value == DELETE:
            result.pop(key, None)
        else:
            result[key] = _patched(dig(result, key, default={}), value) if isinstance(value, dict) else value
    return result


def _drop_what_is_idle(documents: Documents, config: MachineConfig) -> None:
    """Drop the settings that have no effect, and normalize those that have several spellings."""

    def change(edit: Any, *path: str) -> None:
        if (value := dig(documents, *path)) is not None:
            documents.update(merged(documents, nest(path, edit(value))))

    # Talos always adds the endpoint's host.
    endpoint = urlsplit(config.endpoint).hostname
    for place in ((MAIN, "cluster", "apiServer", "certSANs"), ("KubeAPIServerConfig", "certExtraSANs")):
        change(lambda names: [name for name in names if name != endpoint], *place)
    change(lambda certificates: sorted(set(certificates)), "KubeAPIServerCAConfig", "acceptedCAs")
    change(lambda match: " ".join(match.split()), "UnattendedInstallConfig", "provisioning", "diskSelector", "match")
    for identity, document in list(documents.items()):
        kind = document.get("kind")
        if kind in CONTROLPLANE_KINDS and not config.is_controlplane:
            del documents[identity]
        elif kind in SWITCHES.values() and document.get("enabled") is False:
            documents[identity] = {**header(identity), "enabled": False}
        elif kind:
            documents[identity] = {key: value for key, value in document.items() if value not in UNSET}
    if documents.get("ResolverConfig") == header("ResolverConfig"):
        del documents["ResolverConfig"]


def kept_defaults(old: MachineConfig, new: MachineConfig, target: Minor, bundle: Bundle) -> list[Document]:
    """Return patches that give the new defaults the old ones' meaning. They name keys by their place in the bundle."""
    generated, wanted = (restated(config, target)[0] for config in (new, old))
    edits = [edit for edit in document_edits(generated, wanted) if edit.path[0] not in FROM_VARIABLES]
    patches: list[Any] = with_references(as_patches(edits), bundle)
    return patches
