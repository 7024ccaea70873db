"""A user's file as text, whatever it is encrypted with. What was encrypted is a secret from then on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from .._base import yaml_text
from .._base.controller import Controller
from .._base.errors import Problem, Refusal
from .._base.text import decode, is_vaulted
from .._clients import sops
from .paths import leaves
from .redaction import Redactor, secrets_in
from .secret_values import embedded_documents, named_values

# Their values are Talos's own words, which messages need.
STRUCTURE = ("apiVersion", "kind", "version")


@dataclass(frozen=True)
class UserFile:
    text: str = field(repr=False)
    # As it is on disk, if SOPS has encrypted it, and the values that it hides.
    ciphertext: str | None = field(default=None, repr=False)
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    is_vaulted: bool = False

    @property
    def is_encrypted(self) -> bool:
        return self.is_vaulted or bool(self.ciphertext)


class UserFiles:
    def __init__(self, controller: Controller, redactor: Redactor) -> None:
        self._controller, self._redactor = controller, redactor
        self._sops = sops.Sops(controller.environment)
        # A failure too, or each node would ask a key service anew.
        self._opened: dict[tuple[Path, str], UserFile | Refusal] = {}

    def read(self, path: Path, source: str = "") -> UserFile:
        text = decode(self._controller.read(path), source or str(path))
        file = self._read_sops(text, path) if sops.is_encrypted(text) else UserFile(text)
        if not is_vaulted(path):
            return file
        self._redactor.learn_encrypted(str(path), _values_of(file.text))
        return replace(file, is_vaulted=True)

    def _read_sops(self, text: str, path: Path) -> UserFile:
        if (path, text) not in self._opened:
            try:
                self._opened[path, text] = self._open(text, path)
            except Refusal as refusal:
                self._opened[path, text] = refusal
        if isinstance(opened := self._opened[path, text], Refusal):
            raise opened
        return opened

    def seal(self, text: str, like: Path, *, wholly: bool = False) -> str:
        """Encrypt by the SOPS rule for `like`. Refuse a rule that leaves secrets readable, as one for Secrets would."""
        ciphertext, documents = self._sops.encrypt(text, like), yaml_text.load_all(text)
        readable = set(values_in(documents)) - self._open(ciphertext, like.with_suffix(".yaml")).secrets
        if readable if wholly else readable.intersection(secrets_in(documents)):
            cause = "its creation rule in .sops.yaml would leave secrets readable"
            remedy = "Give this path a rule without encrypted_regex, before the others."
            raise Refusal(Problem(str(like), cause, remedy))
        return ciphertext

    def _open(self, ciphertext: str, path: Path) -> UserFile:
        if sops.FORMATS.get(path.suffix.lower()) not in ("yaml", "json"):
            text = self._sops.decrypt(ciphertext, path)
            self._redactor.learn_encrypted(str(path), _values_of(text))
            return UserFile(text, ciphertext, frozenset([text]))
        readable = _documents_of(ciphertext, path)
        text = self._sops.decrypt(ciphertext, path)
        # The secrets are found by what is not readable, since encrypted comments shift the items of a list.
        plain = yaml_text.load_all(text)
        self._redactor.learn_encrypted(str(path), set(named_values(plain)) - set(named_values(readable)))
        return UserFile(text, ciphertext, frozenset(values_in(plain)) - frozenset(values_in(readable)))


def _documents_of(ciphertext: str, path: Path) -> list[Any]:
    """This comes before the decryption, because sops expands aliases without a limit."""
    try:
        return yaml_text.load_all(ciphertext)
    except yaml.YAMLError as error:
        raise Refusal(yaml_text.problem_of(error, str(path), sops.RESTORE_IT)) from None


def _values_of(text: str) -> list[tuple[str, str]]:
    """Return the values of YAML or JSON. Any other text, such as a template, counts as one value."""
    if documents := embedded_documents(f"{text}\n"):
        return list(named_values(documents))
    assignments = re.findall(r"""^(?:export )?(\w+)=["']?(.+?)["']?$""", text, re.MULTILINE)
    return [("", text.strip()), *assignments]


def values_in(documents: list[Any]) -> Iterator[str]:
    if not documents:
        return
    for path, value in leaves(documents):
        is_structure = path[-1] == "$patch" or (len(path) == 2 and path[-1] in STRUCTURE)
        if not is_structure and value not in (None, "", [], {}):
            yield str(value)
