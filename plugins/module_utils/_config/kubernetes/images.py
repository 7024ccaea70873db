"""Finding the container images in Kubernetes objects, including those that an operator is only told about."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..._base.yaml_text import Document
from ..secret_values import embedded_documents

HOST = r"(?:localhost|[\w-]+(?:\.[\w-]+)+|[\w-]+(?=:\d))(?::\d+)?"
NAME = r"[a-z0-9]+(?:[._-]+[a-z0-9]+)*"
REFERENCE = re.compile(
    rf"(?:(?P<host>{HOST})/)?(?P<path>{NAME}(?:/{NAME})*)(?P<tag>:\w[\w.-]*)?(?P<digest>@sha256:[0-9a-f]{{64}})?"
)
# The keys under which pods, Rook, CloudNativePG and image volumes have nothing but an image.
IMAGE_KEYS = ("image", "imageName")
ADDRESS = re.compile(r"[\d.]+/\d+:.*")
# A schema has examples, and a Secret must not be quoted.
SKIPPED_KINDS = ("CustomResourceDefinition", "Secret")


def qualified(reference: str) -> str:
    """Spell out the registry and the tag that a container runtime would assume."""
    match = REFERENCE.fullmatch(reference)
    if not match:
        return reference
    host, path = match["host"] or "docker.io", match["path"]
    if host == "docker.io" and "/" not in path:
        path = f"library/{path}"
    version = (match["tag"] or "") + (match["digest"] or "")
    return f"{host}/{path}{version or ':latest'}"


def images_in(objects: Iterable[Document]) -> set[str]:
    found = (image for each in objects if each.get("kind") not in SKIPPED_KINDS for image in _search(each, ""))
    return set(map(qualified, found))


def _search(value: Any, label: str) -> Iterator[str]:
    """`label` is the key, the variable or the flag that the value belongs to."""
    if isinstance(value, dict):
        for key, child in value.items():
            if key in IMAGE_KEYS and isinstance(child, str) and REFERENCE.fullmatch(child.strip()):
                yield child.strip()
            else:
                yield from _search(child, str(value.get("name") if key == "value" else key))
    elif isinstance(value, list):
        for before, item in zip([label, *value], value, strict=False):
            yield from _search(item, before if str(before).startswith("-") else label)
    elif documents := embedded_documents(value):
        # Settings that are kept as text may have a repository under `image`, with its tag beside it.
        yield from filter(_has_version, (image for each in documents for image in _search(each, label)))
    elif isinstance(value, str):
        yield from _in_text(value, label)


def _in_text(text: str, label: str) -> Iterator[str]:
    """Without a registry, a word with a colon is an image only if its label or its flag says so."""
    for word in re.split(r"""[\s,"']+""", text):
        flag, _, candidate = word.rpartition("=")
        match = REFERENCE.fullmatch(candidate)
        if not match or not _has_version(candidate) or ADDRESS.fullmatch(candidate):
            continue
        if match["host"] or ("image" in f"{label} {flag}".lower() and "/" in candidate):
            yield candidate


def _has_version(reference: str) -> bool:
    match = REFERENCE.fullmatch(reference)
    return bool(match and (match["tag"] or match["digest"]))
