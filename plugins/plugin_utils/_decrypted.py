"""Finding which values of a variable or template came from Ansible Vault or SOPS.

Ansible tags an inline `!vault` value, and tags every parsed value with the file that it is from. A filter drops those
tags, so the values that a template reads are watched too. Neither has a public interface yet.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import RLock, get_ident
from typing import Any

import yaml
from ansible import constants
from ansible._internal._datatag._tags import Origin
from ansible._internal._templating._access import NotifiableAccessContextBase
from ansible.parsing.vault import VaultHelper, VaultLib

from ..module_utils._base import yaml_text
from ..module_utils._base.text import VAULT_HEADER, as_text
from ..module_utils._clients import sops
from ..module_utils._config.secret_values import embedded_documents, named_values
from ._aliases import check_aliases, over_limit_unwrapped

# A lookup or filter that decrypts, such as `lookup('community.sops.sops', ...)` or `| unvault`.
DECRYPTING_PLUGIN = re.compile(
    r"""\b(?:lookup|query|q)\(\s*["'][\w.]*(?:sops|unvault)\b|\|\s*[\w.]*(?:sops\.decrypt|unvault)\b"""
)
# Ansible's templating is not made for threads, and an evaluation replaces the loader's Vault while it lasts.
EVALUATION = RLock()


class EncryptedFiles:
    """The variable files of a run that Vault or SOPS has encrypted."""

    def __init__(self, loader: Any, task_vars: Mapping[str, Any]) -> None:
        self.loader = loader
        # The SOPS vars plugin does not tell which file a value is from, but SOPS leaves the variables' names readable.
        self._sops_variables: dict[str, set[str]] = {}
        if any("sops" in name for name in constants.VARIABLE_PLUGINS_ENABLED):
            for path in _variable_files(task_vars):
                document = _sops_document(_text_of(path))
                for name in document or ():
                    self._sops_variables.setdefault(name, set()).update(_texts_in(document))
        self.readable_in = cache(_readable_in)

    def is_readable_variable(self, value: Any) -> bool:
        """Return whether SOPS has left this value readable in a file of the vars plugin."""
        return any(str(value) in readable for readable in self._sops_variables.values())

    def from_vars_plugin(self, variables: Mapping[str, Any]) -> set[str]:
        found: set[str] = set()
        for name in self._sops_variables.keys() & variables.keys():
            found |= {str(value) for value in _scalars(variables[name])} - self._sops_variables[name]
        return found


class Watch(NotifiableAccessContextBase):  # type: ignore[misc]
    """It follows one evaluation. Ansible notifies it of each value that a template reads, and of each nested result."""

    _type_interest = frozenset({Origin, str})

    def __init__(self, files: EncryptedFiles, from_vars_plugin: set[str]) -> None:
        self._files, self._from_vars_plugin = files, from_vars_plugin
        # What was read from Vault or SOPS, and what nested templates have made of it.
        self.secrets: set[str] = set()
        self.public: set[str] = set()
        self.inline: set[str] = set()
        self._decryptions = 0
        # A template's result gets the template's origin. For each template, the decryptions before it began.
        self._templates: dict[Any, int] = {}
        self._is_derived: dict[tuple[Any, str], bool] = {}

    @property
    def saw_secret(self) -> bool:
        return self._decryptions > 0

    def evaluate(self, templar: Any, raw: Any, **options: Any) -> Any:
        with EVALUATION, self, _on_decryption(self._files.loader, self):
            self._notify(raw)
            with over_limit_unwrapped():
                result = templar.template(raw, **options)
            self._notify(result)
        return result

    def record_file(self, text: str) -> None:
        """Record that a lookup has read an encrypted file."""
        self._decryptions += 1
        self.secrets.add(text.strip())

    def secret_part(self, value: Any) -> Any:
        """Return the same structure with None for each scalar that is no secret."""
        if isinstance(value, Mapping):
            return {key: self.secret_part(child) for key, child in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.secret_part(item) for item in value]
        # One that no file holds was computed by a filter, or parsed from decrypted text.
        is_computed = not _file_of(value) and not self._files.is_readable_variable(value)
        is_secret = is_computed or self._is_secret(value) or str(value) in self.secrets
        return value if is_secret and not isinstance(value, bool) else None

    def _notify(self, value: Any) -> None:  # pylint: disable=arguments-renamed
        if not isinstance(value, (str, int, float)) or isinstance(value, bool):
            check_aliases(value)
            return
        origin = Origin.get_tag(value)
        is_inline = bool(VaultHelper.get_ciphertext(value, with_tags=False))
        if isinstance(value, str) and ("{{" in value or "{%" in value) and not is_inline:
            self._templates.setdefault(origin, self._decryptions)
            # The text around the expressions is secret too, if the template itself was encrypted.
            self._decryptions += bool(DECRYPTING_PLUGIN.search(value)) or self._is_encrypted(value)
        elif self._is_secret(value):
            self._decryptions += 1
            self.secrets.add(str(value))
            if is_inline:
                self.inline.add(str(value))
            self.secrets.update(text for _, text in named_values(embedded_documents(str(value))))
        elif _file_of(value):
            self.public.add(str(value))

    def _is_secret(self, value: Any) -> bool:
        origin = Origin.get_tag(value)
        follows_secret = origin is not None and self._templates.get(origin, self._decryptions) < self._decryptions
        # Only the first sight of a result counts, since later decryptions belong to other templates.
        return self._is_derived.setdefault((origin, str(value)), follows_secret) or self._is_encrypted(value)

    def _is_encrypted(self, value: Any) -> bool:
        if VaultHelper.get_ciphertext(value, with_tags=False):
            return True
        if path := _file_of(value):
            readable = self._files.readable_in(path)
            return readable is not None and str(value) not in readable
        return str(value) in self._from_vars_plugin


class _ReportingVault(VaultLib):  # type: ignore[misc]
    def __init__(self, secrets: Any, watch: Watch) -> None:
        super().__init__(secrets)
        self._watch, self._thread = watch, get_ident()

    def decrypt(self, vaulttext: Any) -> Any:
        content = super().decrypt(vaulttext)
        # Another thread may read a cluster's encrypted file meanwhile.
        if get_ident() == self._thread:
            self._watch.record_file(content.decode(errors="replace"))
        return content


@contextmanager
def _on_decryption(loader: Any, watch: Watch) -> Iterator[None]:
    """Lookups such as `file` decrypt through the loader, and their results carry no tag."""
    vault, loader._vault = loader._vault, _ReportingVault(loader._vault.secrets, watch)
    try:
        yield
    finally:
        loader._vault = vault


def _file_of(value: Any) -> str | None:
    origin = Origin.get_tag(value)
    return str(origin.path) if origin and origin.path else None


def _readable_in(path: str) -> set[str] | None:
    """Return the values that an encrypted file leaves readable, or None for a plain file."""
    text = _text_of(Path(path))
    if text.startswith(VAULT_HEADER.decode()):
        return set()
    document = _sops_document(text)
    return None if document is None else _texts_in(document)


def _text_of(path: Path) -> str:
    """A pipe, as from `-e @<(...)`, cannot be read again."""
    with suppress(OSError):
        if path.is_file():
            return as_text(path.read_bytes())
    return ""


def _sops_document(text: str) -> dict[str, Any] | None:
    if not sops.is_encrypted(text):
        return None
    with suppress(yaml.YAMLError):
        if isinstance(document := yaml_text.load(text), dict):
            return {name: value for name, value in document.items() if name != "sops"}
    return {}


def _texts_in(document: Any) -> set[str]:
    return {str(value) for value in _scalars(document)}


def _scalars(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for child in value:
            yield from _scalars(child)
    elif isinstance(value, (str, int, float)):
        yield value


def _variable_files(task_vars: Mapping[str, Any]) -> Iterator[Path]:
    sources = [Path(source) for source in task_vars.get("ansible_inventory_sources", ())]
    folders = {source if source.is_dir() else source.parent for source in sources}
    folders.add(Path(task_vars.get("playbook_dir", ".")))
    for folder in folders:
        for name in ("group_vars", "host_vars"):
            # `rglob` does not follow a link to a group's folder.
            for entry in (folder / name).glob("*"):
                yield from (entry, *entry.rglob("*"))
