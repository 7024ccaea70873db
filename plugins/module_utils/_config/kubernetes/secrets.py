"""Kubernetes Secrets in a user's manifests. No message here quotes a value."""

import binascii
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator

import yaml

from ..._base import yaml_text
from ..._base.errors import Problem, refuse_if_any
from ..._base.yaml_text import Document, dig
from .export import SECRET_IN_TEXT

PARTS = ("data", "stringData")
# Beside a credential, these say where it is used. They are no secret by themselves.
PUBLIC_KEYS = {"url", "type", "name", "project", "username", "enableOCI", "known_hosts", "ca.crt"}
EXPRESSION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
STATEMENT = re.compile(r"[ \t]*(?:\{%.*?%\}|\{#.*?#\})", re.DOTALL)
PLACEHOLDER = "from-the-template"


def is_secret(manifest: object) -> bool:
    return (dig(manifest, "apiVersion"), dig(manifest, "kind")) == ("v1", "Secret")


def with_data_only(secret: Document, source: str) -> Document:
    """Move `stringData` into `data`. A server-side apply does not own such keys, and so could never remove one."""
    refuse_if_any(
        Problem(source, f"Secret/{secret['metadata']['name']}: {cause}", fix) for cause, fix in _flaws(secret)
    )
    texts = dig(secret, "stringData", default={})
    data = {str(key): b64encode(_decoded(value)).decode() for key, value in dig(secret, "data", default={}).items()}
    data |= {str(key): b64encode(value.encode()).decode() for key, value in texts.items()}
    rest = {key: value for key, value in secret.items() if key not in PARTS}
    return {**rest, "data": data} if data else rest


def _flaws(secret: Document) -> Iterator[tuple[str, str]]:
    for part in PARTS:
        values = dig(secret, part, default={})
        if not isinstance(values, dict):
            yield f"its {part} is not a mapping", ""
            continue
        for key, value in values.items():
            if value is None:
                yield f"{part}.{key} has no value", 'If it is meant to be empty, write "".'
            elif not isinstance(value, str):
                yield f"{part}.{key} is not text", "Put it in quotes. In a template, use the filter to_json."
            elif part == "data":
                try:
                    _decoded(value)
                except (binascii.Error, ValueError):
                    yield f"data.{key} is not base64", "Put plain text under stringData."


def _decoded(value: str) -> bytes:
    """Like the API server, this accepts the line breaks that `base64` writes."""
    return b64decode(re.sub(r"[\r\n]", "", value), validate=True)


def texts_of(secret: Document) -> dict[str, str]:
    """Return the values of a Secret that has only `data`."""
    return {key: b64decode(value).decode(errors="replace") for key, value in dig(secret, "data", default={}).items()}


def holds_plain_secret(text: str, *, is_template: bool) -> bool:
    """Return whether the text spells out a Secret's value. In doubt it does, as with a kind in the wrong case."""
    if not re.search(SECRET_IN_TEXT.pattern, text, re.IGNORECASE):
        return False
    if is_template:
        text = STATEMENT.sub("", EXPRESSION.sub(PLACEHOLDER, text))
    try:
        documents = yaml_text.load_all(text)
    except yaml.YAMLError:
        return True
    items = (item for each in documents if isinstance(listed := dig(each, "items"), list) for item in listed)
    secrets = (each for each in (*documents, *items) if str(dig(each, "kind")).lower() == "secret")
    return any(_is_spelt_out(secret.get(part)) for secret in secrets for part in PARTS)


def _is_spelt_out(values: object) -> bool:
    if isinstance(values, dict):
        return any(_is_spelt_out(value) for key, value in values.items() if key not in PUBLIC_KEYS)
    return values not in (None, "") and PLACEHOLDER not in str(values)
