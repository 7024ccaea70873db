"""Empty lists that mean something to Talos, and that talosctl leaves out whenever it writes a config."""

from collections.abc import Iterator, Sequence

from .._base import yaml_text
from .._base.versions import Minor
from .._base.yaml_text import Document, dig, merged, nest
from .machine_config import MAIN, MachineConfig, document_id

# By kind: the list, and the version from which an empty one is not the same as none.
MEANINGFUL = {
    # These clear the search domains that DHCP gives.
    MAIN: (("machine", "network", "searchDomains"), Minor(1, 14)),
    "ResolverConfig": (("searchDomains", "domains"), Minor(1, 14)),
    # This turns Wake-on-LAN off.
    "EthernetConfig": (("wakeOnLan",), Minor(1, 12)),
}
KEYS = ("searchDomains", "wakeOnLan")


def with_empty_lists(result: str, inputs: Sequence[str], talos: Minor) -> str:
    """Put back the empty lists that the inputs, which are a config and its patches, have set and not deleted."""
    if not any(key in text for text in inputs for key in KEYS):
        return result
    wanted: dict[str, tuple[str, ...]] = {}
    for document in _documents(inputs):
        path, since = MEANINGFUL.get(document.get("kind") or MAIN, ((), talos))
        if path and talos >= since and dig(document, *path) == []:
            wanted[document_id(document)] = path
        elif any(dig(document, *path[:depth], "$patch") for depth in range(len(path) + 1)):
            wanted.pop(document_id(document), None)
    config = MachineConfig(result)
    for identity, path in wanted.items():
        written = config.documents.get(identity)
        if written and dig(written, *path) is None:
            config = config.with_document(identity, merged(written, nest(path, [])))
    return config.text


def _documents(texts: Sequence[str]) -> Iterator[Document]:
    for text in texts:
        for part in yaml_text.split_documents(text):
            if any(key in part for key in (*KEYS, "$patch")) and isinstance(document := yaml_text.load(part), dict):
                yield document
