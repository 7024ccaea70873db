"""How two versions of a Kubernetes object differ."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from ..._base.references import Reference
from ..._base.yaml_text import Document, dig, merged, nest
from .. import paths
from ..compare import ABSENT, differences
from ..redaction import redact

TEMPLATE = ("spec", "template")
RESTARTED_AT = (*TEMPLATE, "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
LONGEST_VALUE = 120


def replacement(wanted: Document, live: Document) -> Document:
    """Return the wanted object as an update that keeps other tools' labels, annotations and restart time."""
    kept = {key: value for key, value in live["metadata"].items() if key != "managedFields"}
    own = {key: wanted["metadata"][key] for key in ("labels", "annotations") if wanted["metadata"].get(key)}
    body = {**wanted, "metadata": merged(kept, own)}
    restarted = dig(live, *RESTARTED_AT)
    return merged(body, nest(RESTARTED_AT, restarted)) if restarted else body


def content(manifest: Document) -> Document:
    """Return the object without the fields that the server maintains."""
    metadata = {key: dig(manifest, "metadata", key, default={}) for key in ("labels", "annotations")}
    return {**{key: value for key, value in manifest.items() if key != "status"}, "metadata": metadata}


def difference_lines(subject: object, before: Any, after: Any) -> list[str]:
    return [
        f"{paths.show(each.path)}: {_shown(each.before, each.path)} -> {_shown(each.after, each.path)}"
        for each in differences((str(subject),), before, after)
    ]


def pod_differences(before: Iterable[Document], after: Iterable[Document]) -> list[str]:
    """List the changes that would replace or remove a pod, with the ConfigMaps that may explain a checksum."""
    new = {Reference.of(each): each for each in after}
    pairs = {Reference.of(old): (old, new.get(Reference.of(old))) for old in before}

    def lines(kinds: tuple[str, ...], *part: str) -> Iterator[str]:
        for reference, (old, counterpart) in pairs.items():
            if reference.kind in kinds and counterpart is None:
                yield f"{reference}: it is not rendered"
            elif reference.kind in kinds:
                yield from difference_lines(".".join((str(reference), *part)), dig(old, *part), dig(counterpart, *part))

    in_pods = list(lines(("DaemonSet", "Deployment", "StatefulSet"), *TEMPLATE))
    return [*in_pods, *lines(("ConfigMap",), "data")] if in_pods else []


def _shown(value: Any, path: paths.Path) -> str:
    text = "(absent)" if value is ABSENT else json.dumps(redact(value, path), default=str)
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
