"""A user's file as text, whatever it is encrypted with. What SOPS had hidden is a secret from then on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._base import yaml_text
from .._base.controller import Controller
from .._base.errors import Problem, Refusal
from .._clients import sops
from .patches.patch import decode
from .paths import leaves
from .redaction import Redactor, secrets_in

# Their values are Talos's own words, which messages need.
STRUCTURE = ("apiVersion", "kind", "version")


@dataclass(frozen=True)
class UserFile:
    text: str = field(repr=False)
    # As it is on disk, if SOPS has encrypted it, and the values that it hides.
    ciphertext: str | None = field(default=None, repr=False)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)


class UserFiles:
    def __init__(self, controller: Controller, redactor: Redactor) -> None:
        self._controller, self._redactor = controller, redactor
        self._sops = sops.Sops(controller.environment)
        # A failure too, or each node would ask a key service anew.
        self._opened: dict[tuple[Path, str], UserFile | Refusal] = {}

    def read(self, path: Path, source: str = "") -> UserFile:
        text = decode(self._controller.read(path), source or str(path))
        if not sops.is_encrypted(text):
            return UserFile(text)
        if (path, text) not in self._opened:
            try:
                self._opened[path, text] = self._open(text, path)
            except Refusal as refusal:
                self._opened[path, text] = refusal
        if isinstance(opened := self._opened[path, text], Refusal):
            raise opened
        return opened

    def seal(self, text: str, like: Path, *, wholly: bool = False) -> str:
        """Encrypted by the rule for that path. A rule made for Kubernetes's Secrets would hide nothing here."""
        ciphertext, documents = self._sops.encrypt(text, like), yaml_text.load_all(text)
        readable = set(values_in(documents)) - self._open(ciphertext, like.with_suffix(".yaml")).secrets
        if readable if wholly else readable.intersection(secrets_in(documents)):
            cause = "its creation rule in .sops.yaml would leave secrets readable"
            raise Refusal(
                Problem(str(like), cause, "Give this path a rule without encrypted_regex, before the others.")
            )
        return ciphertext

    def _open(self, ciphertext: str, path: Path) -> UserFile:
        text = self._sops.decrypt(ciphertext, path)
        has_values = sops.FORMATS.get(path.suffix.lower()) in ("yaml", "json")
        secrets = frozenset(_hidden_values(ciphertext, text) if has_values else [text])
        self._redactor.learn_values(secrets)
        return UserFile(text, ciphertext, secrets)


def values_in(documents: list[Any]) -> Iterator[str]:
    for path, value in leaves(documents) if documents else ():
        is_structure = path[-1] == "$patch" or (len(path) == 2 and path[-1] in STRUCTURE)
        if not is_structure and value not in (None, "", [], {}):
            yield str(value)


def _hidden_values(ciphertext: str, text: str) -> set[str]:
    """By what is not readable, since encrypted comments shift the items of a list."""
    return set(values_in(yaml_text.load_all(text))) - set(values_in(yaml_text.load_all(ciphertext)))
