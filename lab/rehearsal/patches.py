"""What a host's patches say of its machine. They are only searched here; the playbooks merge and validate them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from lab.talos.config import dig, vips_in
from lab.talos.links import LINK_KINDS, addresses_of_interface

Document = dict[str, Any]


class Patches:
    """Every scalar in them is text, so that a MAC address or a serial number keeps its spelling."""

    def __init__(self, texts: Mapping[str, str | None]) -> None:
        """`texts` has the patches in the order of their layers, by source. One that could not be read is None."""
        self.unreadable: list[str] = []
        self.mains: list[Document] = []
        self._named: dict[tuple[str, str], Document] = {}
        for source, text in texts.items():
            try:
                documents = list(yaml.load_all(text or "", yaml.CBaseLoader))
            except yaml.YAMLError:
                text, documents = None, []
            if text is None:
                self.unreadable.append(source)
            for document in documents:
                self._add(document)

    def _add(self, document: Any) -> None:
        if isinstance(document, list):
            self.mains += (_as_merge_patch(each) for each in document if dig(each, "op") in ("add", "replace"))
        elif isinstance(document, dict) and "kind" not in document:
            self.mains.append(document)
        elif isinstance(document, dict):
            key = (str(document["kind"]), str(document.get("name")))
            earlier = self._named.pop(key, {})
            if document.get("$patch") != "delete":
                self._named[key] = _merged(earlier, document)

    def of_kind(self, *kinds: str) -> list[Document]:
        return [document for (kind, _), document in self._named.items() if kind in kinds]

    def items(self, path: str) -> list[Any]:
        """Return the entries that all patches together give a list of the main document."""
        lists = (dig(main, path) for main in self.mains)
        return [item for each in lists if isinstance(each, list) for item in each]

    @property
    def interfaces(self) -> list[Document]:
        entries = self.items("machine.network.interfaces")
        return [entry for entry in entries if isinstance(entry, dict) and entry.get("ignore") != "true"]

    def static_addresses(self) -> Iterator[str]:
        for entry in self.interfaces:
            yield from addresses_of_interface(entry)
        for link in self.of_kind(*LINK_KINDS):
            yield from (dig(entry, "address", "") for entry in link.get("addresses") or [])

    @property
    def vips(self) -> list[str]:
        return vips_in(self.of_kind("Layer2VIPConfig"), self.interfaces)

    @property
    def cluster_subnets(self) -> list[str]:
        modern = (document.get("serviceSubnets") or [] for document in self.of_kind("KubeNetworkConfig"))
        return [*self.items("cluster.network.serviceSubnets"), *(subnet for each in modern for subnet in each)]

    @property
    def node_subnets(self) -> list[str]:
        modern = (dig(each, "nodeIP.validSubnets", []) for each in self.of_kind("KubeNodeConfig", "KubeletConfig"))
        return [*self.items("machine.kubelet.nodeIP.validSubnets"), *(subnet for each in modern for subnet in each)]


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return old + new
    return new


def _as_merge_patch(operation: Document) -> Document:
    value = operation.get("value")
    for key in reversed(str(operation.get("path")).strip("/").split("/")):
        value = [value] if key == "-" or key.isdigit() else {key: value}
    return value if isinstance(value, dict) else {}
