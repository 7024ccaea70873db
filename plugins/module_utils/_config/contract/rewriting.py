"""Taking settings out of a main document, or out of a patch for one, and putting them in documents of their own."""

from base64 import b64decode
from copy import deepcopy
from typing import Any, TypeVar

from ..._base.yaml_text import Document, merged, nest
from ..._talos.forms import DELETE, document
from ..._talos.machine_config import document_id

Expected = TypeVar("Expected")
UNSET: tuple[Any, ...] = (None, "", [], {})


class Unclear(Exception):
    """The new form depends on a value that the patch does not spell out. The argument is its path."""


class Rewriting:
    def __init__(self, main: Document) -> None:
        self.rest = deepcopy(main)
        # As patches, in order.
        self.documents: list[Document] = []
        # Settings that have no equivalent, by their paths.
        self.lost: dict[str, Any] = {}

    def take(self, path: str) -> Any:
        """Remove and return a setting, or None if it is unset. Inside a deleted section, every setting is DELETE."""
        *parents, last = path.split(".")
        trail = [self.rest]
        for key in parents:
            section = trail[-1].get(key)
            if section == DELETE:
                return DELETE
            if section is None:
                return None
            trail.append(expect(section, dict, path))
        if last not in trail[-1]:
            return None
        value = trail[-1].pop(last)
        for parent, key in reversed(list(zip(trail, parents, strict=False))):
            if not parent[key]:
                del parent[key]
        return None if value in UNSET else value

    def take_value(self, path: str, kind: type[Expected]) -> Expected | None:
        """Take a setting whose deletion needs no counterpart, and check its type."""
        value = self.take(path)
        return None if value in (None, DELETE) else expect(value, kind, path)

    def put(self, identity: str, path: str, value: Any) -> None:
        if value is not None:
            self.add(identity, nest(path.split("."), value))

    def add(self, identity: str, fields: Document) -> None:
        own = [index for index, each in enumerate(self.documents) if document_id(each) == identity]
        if own and "$patch" not in self.documents[own[-1]]:
            self.documents[own[-1]] = merged(self.documents[own[-1]], fields)
        else:
            self.documents.append({**header(identity), **fields})

    def drop(self, identity: str) -> None:
        self.documents.append({**header(identity), **DELETE})

    def give_up(self, section: str) -> None:
        """Record as lost what is left in a section that the new contract rejects."""
        for key, value in (self.take_value(section, dict) or {}).items():
            if value not in (*UNSET, DELETE, False):
                self.lost[f"{section}.{key}"] = value


def header(identity: str) -> Document:
    kind, _, name = identity.partition("/")
    return document(kind, name=name) if name else document(kind)


def expect(value: Any, kind: type[Expected], path: str) -> Expected:
    if not isinstance(value, kind):
        raise Unclear(path)
    return value


def is_true(flag: Any, path: str) -> bool:
    """Parse a boolean flag as Go does."""
    word = str(flag).lower()
    if word not in ("true", "t", "1", "false", "f", "0"):
        raise Unclear(path)
    return word in ("true", "t", "1")


def pem(encoded: Any, path: str) -> str:
    try:
        return b64decode("".join(expect(encoded, str, path).split()), validate=True).decode()
    except ValueError:
        raise Unclear(path) from None
