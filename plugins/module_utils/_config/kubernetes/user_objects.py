"""The Kubernetes objects in a user's manifest files."""

from collections.abc import Iterable, Iterator
from typing import Any

import yaml

from ..._base import yaml_text
from ..._base.errors import Problem, Refusal, refuse_if_any
from ..._base.references import Reference
from ..._base.yaml_text import Document, dig

DEFINITION = "CustomResourceDefinition"
# In the order in which they can be created; all other kinds follow.
FIRST = (DEFINITION, "Namespace")


def load_documents(text: str, source: str) -> list[Any]:
    try:
        return yaml_text.load_all(text)
    except yaml.YAMLError as error:
        raise Refusal(yaml_text.problem_of(error, source)) from None


def objects_in(documents: Iterable[Any], source: str) -> Iterator[Document]:
    """Unpack lists, and drop what only the server may set, which `kubectl get` leaves in."""
    for number, document in enumerate(documents, 1):
        for each in dig(document, "items", default=[]) if dig(document, "kind") == "List" else [document]:
            fields = ("apiVersion", "kind", "metadata.name")
            if missing := [name for name in fields if not isinstance(dig(each, *name.split(".")), str)]:
                cause = f"document {number} lacks {' and '.join(missing)}, as text"
                raise Refusal(Problem(source, cause, "This folder takes plain Kubernetes objects only."))
            metadata = each["metadata"]
            if not isinstance(dig(metadata, "namespace", default=""), str):
                raise Refusal(Problem(source, f"the namespace of document {number} is not text", "Quote it."))
            kept = {key: metadata[key] for key in ("name", "namespace", "labels", "annotations") if metadata.get(key)}
            yield {**{key: value for key, value in each.items() if key != "status"}, "metadata": kept}


def title_of(manifest: Document) -> str:
    reference = Reference.of(manifest)
    return f"{reference} in {reference.namespace}" if reference.namespace else str(reference)


def by_place(found: Iterable[tuple[str, Document]]) -> dict[str, Document]:
    """Take objects with their files. Return them by file and name, in an order in which they can be created."""
    objects: dict[str, Document] = {}
    sources: dict[tuple[str, ...], str] = {}
    problems = []
    for source, each in found:
        reference = Reference.of(each)
        if earlier := sources.get(reference.identity):
            problems.append(Problem(f"{source}: {reference}", f"it is also in {earlier}", "Keep one."))
        sources[reference.identity] = source
        objects[f"{source}: {title_of(each)}"] = each
    refuse_if_any(problems)
    return dict(sorted(objects.items(), key=lambda item: (*FIRST, item[1]["kind"]).index(item[1]["kind"])))


def kind_of(manifest: Document) -> tuple[str, str]:
    return manifest["apiVersion"], manifest["kind"]


def defined_kinds(objects: Iterable[Document]) -> dict[tuple[str, str], bool]:
    """Return the API version and kind of all that the CRDs among them define, each with whether it is namespaced."""
    kinds = {}
    for spec in (dig(each, "spec", default={}) for each in objects if each["kind"] == DEFINITION):
        for version in dig(spec, "versions", default=()):
            if dig(version, "served"):
                api_version = f"{spec.get('group')}/{version.get('name')}"
                kinds[api_version, dig(spec, "names", "kind")] = spec.get("scope") == "Namespaced"
    return kinds
