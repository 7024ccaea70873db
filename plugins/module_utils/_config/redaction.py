"""Keeping secrets out of output: by where they stand in a document, and by their value anywhere else."""

import binascii
import json
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import yaml

from .._base import yaml_text
from .._base.errors import Problem, Refusal
from .patches.nodes import load_within_limits
from .paths import Item, Path
from .secret_index import SecretIndex
from .secret_values import SHORTEST_SEARCHED, is_common, looks_generated, named_values

HIDDEN = "<redacted>"
# Results that a playbook acts on, which an encrypted file may happen to hold too.
STEERING_WORDS = "reboot removal upgrade kubelet install "

SECRET_NAME = re.compile(
    r"(?:secret|token|passw(?:or)?d|passphrase|credentials?|authorization|(?:^|[_.-])(?:auth|pass|psk)"
    r"|(?:private|preshared|api|access|auth|secret|client|encryption)[_.-]?key(?:[_.-]?data)?|[_.-]key)$",
    re.IGNORECASE,
)
SECRET_VARIABLE = re.compile(r"(?:[A-Z0-9]+_)*(?:SECRET|TOKEN|PASS(?:WORD|WD)?|PWD|KEY|CREDENTIALS?)(?:_[A-Z0-9]+)*")
SECRET_FLAG = re.compile(r"--?[\w-]*(?:token|secret|passw(?:or)?d|key)")
# Too vague to hide a plain value, but enough for one that is encrypted too.
CODE_NAME = re.compile(r"(?:key|pass|pw|pwd|pin|code|salt|seed|licen[cs]e)$", re.IGNORECASE)
# In Helm values, these hold the name of a Secret or of a key in one.
SECRET_REFERENCE = re.compile(r"existing\w*|\w*(?:pull|registry|credentials?|tls|cert)Secret", re.IGNORECASE)
# Anything can be in these, so they are taken for secret.
OPAQUE_KEYS = {"content", "stringData", "extraManifestHeaders", "headers", "environment"}
MANIFEST_KEYS = {"contents", "manifest"}
# Here `key` is a label's or a taint's name, or a place in a Secret.
PUBLIC_KEY_PARENTS = re.compile(
    r".*(?:[Tt]olerations|[Tt]aints|[Ll]abels|Expressions|Selectors?|Refs?)|matchFields|requirements|items|meta|extract"
)
# Under any parent, these make an item of a list a taint, a toleration or a selector's term.
PUBLIC_KEY_SIBLINGS = {"effect", "operator", "values"}
SECRET_TEXT = (
    re.compile(r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----).*?(?:-----END [A-Z0-9 ]*PRIVATE KEY-----|\Z)", re.DOTALL),
    # A user name may be a token, but `git` is the one that everybody has at a Git host.
    re.compile(r"(://)[^/\s]+(?<!://git)(?=@)"),
    # The same without a scheme, as proxies are often written. An image's digest is no host.
    re.compile(r"^([\w.-]+:)[^/\s]+(?=@(?!sha\d+:))"),
    re.compile(r"(--[\w-]*(?:token|secret|password) )(?!-)\S+"),
    re.compile(r"((?:token|secret|passw(?:or)?d|auth_?key|api_?key)=)[^&\s\"']+", re.IGNORECASE),
)
# A line of a settings file that is embedded as text, in YAML, JSON, TOML or INI.
SECRET_LINE = re.compile(r"((?:secret|token|passw(?:or)?d|passphrase|[_.-]key|apikey)[\"']?[ \t]*[:=][ \t]*)\S.*", re.I)
# A line that shows how an object's field changes. What a secret replaces was a secret too.
REPLACED_SECRET = re.compile(rf'(: ).+( -> "?{HIDDEN})')
# How much of a secret identifies it, in a line that was cut short.
SHORTEST_BEGINNING = 12
ENCODED_PEM = re.compile(r"LS0tLS1CRUdJTi[A-Za-z0-9+/=]+")


def redact(value: Any, path: Path = ()) -> Any:
    """Return the same structure with its secrets hidden. `path` is the value's place in its document."""
    return _redact(value, path, is_secret(path), None)


def redact_whole(value: Any) -> Any:
    """Redact data or YAML text that stands alone, first by structure and then by value."""
    if not isinstance(value, str):
        redactor = Redactor()
        redactor.learn(value)
        return redactor.mask(redact(value))
    try:
        documents = yaml_text.load_all(value)
    except yaml.YAMLError as error:
        raise Refusal(Problem("the text to redact", yaml_text.describe_error(error), "It must be YAML.")) from None
    has_structure = any(isinstance(document, (dict, list)) for document in documents)
    return yaml_text.dump_all(redact_whole(documents)) if has_structure else mask_patterns(value)


def secrets_in(value: Any) -> list[str]:
    found: list[str] = []
    _redact(value, (), False, found)
    return found


@lru_cache(maxsize=4096)
def is_secret(path: Path) -> bool:
    keys = [step for step in path if isinstance(step, str)]
    if not keys:
        return False
    in_a_secret = any(isinstance(step, Item) and str(step.name).startswith("Secret/") for step in path)
    is_plain_key = keys[-1] == "key" and not any(PUBLIC_KEY_PARENTS.fullmatch(key) for key in keys[-2:-1])
    # As in a container's `env`, where the name stands beside the value.
    named = [str(step.name) for step in path[-2:-1] if isinstance(step, Item) and keys[-1] == "value"]
    return (
        is_plain_key
        or bool(OPAQUE_KEYS.intersection(keys))
        or (in_a_secret and ("data" in keys or "annotations" in keys))
        or any(_is_secret_name(name) for name in (keys[-1], *named))
    )


@lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    return bool(SECRET_NAME.search(name) or SECRET_VARIABLE.fullmatch(name)) and not SECRET_REFERENCE.fullmatch(name)


def manifest_objects(text: Any) -> dict[Item, Any] | None:
    """Return the Kubernetes objects in an inline manifest, or None if it cannot be read as such."""
    return _manifest_objects(text) if isinstance(text, str) else None


@lru_cache(maxsize=16)
def _manifest_objects(text: str) -> dict[Item, Any] | None:
    try:
        objects = load_within_limits(text)
    except yaml.YAMLError:
        return None
    named = {Item(_object_name(each)): each for each in objects if isinstance(each, dict) and "kind" in each}
    return named if len(named) == len(objects) else None


def _object_name(manifest: dict[str, Any]) -> str:
    place = (yaml_text.dig(manifest, "metadata", key) for key in ("namespace", "name"))
    return "/".join(str(part) for part in (manifest["kind"], *place) if part)


def _redact(value: Any, path: Path, hide: bool, found: list[str] | None) -> Any:
    """With `found`, collect the hidden values in it. The result is then of no use, so text is not searched."""
    if isinstance(value, dict):
        if value.get("kind") == "Secret":
            path = (*path, Item(_object_name(value)))
        names = {"key"} if not hide and _key_is_a_name(value, path) else set()
        return {
            key: mask_patterns(child) if key in names else _redact_child(child, (*path, str(key)), hide, found)
            for key, child in value.items()
        }
    if isinstance(value, list):
        return list(_redact_items(value, path, hide, found))
    if value in (None, "") or isinstance(value, bool):
        return value
    if not hide and isinstance(value, str) and path and path[-1] in MANIFEST_KEYS:
        if (objects := manifest_objects(value)) is not None:
            redacted = [_redact(each, path, False, found) for each in objects.values()]
            return yaml_text.dump_all(redacted) if found is None else HIDDEN
        hide = bool(re.search(r"secret|token|passw|key", value, re.IGNORECASE))
    if hide:
        if found is not None:
            found.append(str(value))
        return HIDDEN
    if found is None and isinstance(value, str):
        return SECRET_LINE.sub(rf"\1{HIDDEN}", mask_patterns(value))
    return value


def _key_is_a_name(mapping: dict[Any, Any], path: Path) -> bool:
    is_item = bool(path) and isinstance(path[-1], Item) and not is_secret((*path, "any"))
    return is_item and isinstance(mapping.get("key"), str) and not PUBLIC_KEY_SIBLINGS.isdisjoint(mapping)


def _redact_items(items: list[Any], path: Path, hide: bool, found: list[str] | None) -> Iterator[Any]:
    for index, item in enumerate(items):
        name = item.get("name", index) if isinstance(item, dict) else index
        yield _redact(item, (*path, Item(str(name))), hide or (index > 0 and is_secret_flag(items[index - 1])), found)


def is_secret_flag(item: Any) -> bool:
    """Return whether the next item of a command line is a secret."""
    return isinstance(item, str) and bool(SECRET_FLAG.fullmatch(item))


def _redact_child(child: Any, path: Path, parent_is_hidden: bool, found: list[str] | None) -> Any:
    # A mapping under a secret-sounding name, such as `auth` or `secret`, is judged key by key.
    hide = parent_is_hidden or (is_secret(path) and (not isinstance(child, dict) or is_secret((*path, "any"))))
    return _redact(child, path, hide, found)


def mask_patterns(text: str) -> str:
    for pattern in SECRET_TEXT:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return ENCODED_PEM.sub(lambda match: HIDDEN if b"PRIVATE KEY" in _decoded(match[0]) else match[0], text)


def _decoded(text: str) -> bytes:
    with suppress(binascii.Error):
        return b64decode(text[: len(text) // 4 * 4])
    return b""


class Redactor:
    """It knows the run's secrets, and masks them in all that is printed, returned or written for others."""

    def __init__(self) -> None:
        # In each form in which they are searched for.
        self._secrets = SecretIndex()
        # The values whose forms are all in the index. Every node's config brings the same ones again.
        self._indexed: set[str] = set()
        # The variables and files from Vault or SOPS that hold a value: under any key, and under one key.
        self._sources: dict[str, set[str]] = {}
        self._sources_by_key: dict[tuple[str, str], set[str]] = {}
        self._inline: set[str] = set()
        # The secrets as they are, for a stricter search than this one's.
        self.known: set[str] = set()
        self._public = STEERING_WORDS

    def exempt(self, names: Iterable[str]) -> None:
        """Host names and paths steer the playbook, so they stay whole even if a Secret happens to hold one."""
        added = "".join(f"{name}\0" for name in names)
        self._public += added
        self._secrets.discard(self._secrets.found_in(added))

    def learn(self, document: Any) -> None:
        """Learn the values that are secret by their name or place."""
        self.learn_values(secrets_in(document))

    def learn_values(self, values: Iterable[str]) -> None:
        for value in map(str.strip, values):
            if value not in self._indexed and len(value) >= SHORTEST_SEARCHED and value not in self._public:
                self._secrets.add([*quoted_forms(value), b64encode(value.encode(errors="replace")).decode()])
                self.known.add(value)
                self._indexed.add(value)

    def learn_encrypted(self, source: str, values: Iterable[tuple[str, str]]) -> None:
        """Learn values from Vault or SOPS, each with its key. A common word is masked only in quotes."""
        for key, value in set(values):
            if source in self._sources_by_key.get((key, value), ()):
                continue
            if not is_common(value):
                self.learn_values([value])
            elif len(value) >= SHORTEST_SEARCHED and value not in self._public:
                self._secrets.add([f'"{value}"', f"`{value}`"])
            self._sources.setdefault(value, set()).add(source)
            # This comes last, or another thread could skip the value and print it before it is masked.
            self._sources_by_key.setdefault((key, value), set()).add(source)

    def encrypted_values_in(self, data: Any) -> frozenset[str]:
        """Return the values of a document that came from Vault or SOPS, or contain one that did."""
        known = self._sources_by_key
        if not known:
            return frozenset()
        return frozenset(
            value
            for key, value in named_values(data)
            # A variable that is a single value has no key.
            if (key, value) in known or ("", value) in known or self._encrypted_within(value)
        )

    def _encrypted_within(self, text: str) -> list[str]:
        return [secret for secret in self._secrets.found_in(text) if secret in self._sources]

    def learn_inline(self, values: Iterable[str]) -> None:
        """Learn values that were encrypted one by one, and so are secret however common they look."""
        for value in values:
            self._inline.add(value)
            self.known.add(value)

    def source_of(self, text: str, is_input: Callable[[str], bool], key: str = "") -> str | None:
        """Return the encrypted variable or file that this text reveals, among those that `is_input` accepts.

        A common value counts only under the key that it came with, if that names a secret or the value is inline.
        """
        counts_if_common = text in self._inline or _is_secret_name(key) or bool(CODE_NAME.search(key))
        sources: set[str] = set()
        if counts_if_common and text not in ("True", "False"):
            sources.update(self._sources_by_key.get((key, text), ()))
        for value in self._encrypted_within(text):
            if _hide(value, text) != text:
                sources.update(self._sources[value])
        return min(filter(is_input, sources), default=None)

    def has_generated_secret(self, text: str) -> bool:
        """A name or URL that a Secret also holds does not count."""
        return any(map(looks_generated, self._secrets.found_in(text)))

    def mask(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.mask(child) for key, child in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.mask(item) for item in value]
        if not isinstance(value, str):
            return value
        for secret in sorted(self._secrets.found_in(value), key=len, reverse=True):
            value = _hide(secret, value)
        if "..." in value:
            for secret in self._secrets.begun_in(value):
                value = _hide_beginning(secret, value)
        return REPLACED_SECRET.sub(rf"\1{HIDDEN}\2", mask_patterns(value))


def quoted_forms(value: str) -> Iterator[str]:
    yield value
    # As Python's exceptions, Go, JSON and YAML quote it.
    yield repr(value)[1:-1]
    yield value.replace("\n", "\\n").replace('"', '\\"')
    yield json.dumps(value)[1:-1]
    yield value.replace("'", "''")


def _hide(secret: str, text: str) -> str:
    # A password such as `cluster` must not eat part of `clusters/prod`.
    if secret.isalpha() and len(secret) < 12:
        return re.sub(rf"(?<![A-Za-z]){re.escape(secret)}(?![A-Za-z])", HIDDEN, text)
    # Nor an address part of a longer one.
    if re.fullmatch(r"[\d.]+", secret):
        return re.sub(rf"(?<!\d){re.escape(secret)}(?!\d)", HIDDEN, text)
    return text.replace(secret, HIDDEN)


def _hide_beginning(secret: str, text: str) -> str:
    """Hide the start of a secret that was cut short with three dots."""

    def hidden(match: re.Match[str]) -> str:
        return f"{HIDDEN}..." if secret.startswith(match[1]) else match[0]

    beginning = secret[:SHORTEST_BEGINNING]
    if beginning == secret or beginning not in text:
        return text
    return re.sub(rf"({re.escape(beginning)}.*?)\.\.\.(?!\.)", hidden, text)
