"""The values that must not be in an archive, and the search for them in text.

All that an allow-list leaves out counts as secret, since a log may quote it. So this knows far more values than the
run's `Redactor`, which judges by name and place, and has to keep messages readable.
"""

import binascii
import re
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile
from operator import eq
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from ..._base.yaml_text import Document
from ..._config.redaction import SHORTEST_BEGINNING, quoted_forms, secrets_in
from ..._config.secret_values import SHORTEST_SEARCHED, STRUCTURE, embedded_documents, is_common
from .fields import values_at

# A longer value is searched for by its lines and words.
LONGEST_SEARCHED = 512
# Values that logs are full of, and that are no password: amounts, versions, addresses, system paths and a few words.
ORDINARY = re.compile(
    r"""(?x) (?:[\d.]+(?:[hms]|ms|[KMGT]i?))+ | \d{1,5} | v?\d+(?:\.\d+)+(?:-[a-z]+[.\d]*)?
    | (?:https?://)? (?:localhost | \d+(?:\.\d+){3} | \[?[\da-f]*:[\da-f]*:[\da-f:]*\]?)? (?:[:/]\d+)? /?
    | /(?:bin|dev|etc|host|lib|opt|proc|run|sys|system|tmp|usr|var)(?:/[a-z.-]+)*/?
    | (?:[a-z-]+\.)*kubernetes\.io/[a-z-]+
    | (?i:kubernetes|controlplane|NoSchedule|NoExecute|IfNotPresent|Always|restricted|privileged|Metadata|Running)"""
)
WORD = re.compile(r"[A-Z]?[a-z]+")
CONTAINERS = " ".join(
    f"{pod}.{containers}.{field}"
    for pod in ("spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec")
    for containers in ("containers", "initContainers", "ephemeralContainers")
    for field in ("env.value", "args", "command", "livenessProbe.httpGet.httpHeaders.value")
)
# Apart from their annotations and containers, these hold only Kubernetes's own words.
PLAIN_KINDS = re.compile(
    r"Pod|Deployment|DaemonSet|StatefulSet|(?:Cron)?Job|Service(?:Account)?|(?:Cluster)?Role(?:Binding)?|Namespace"
    r"|CustomResourceDefinition|PodDisruptionBudget|PriorityClass|NetworkPolicy"
)


class KnownSecrets:
    def __init__(self) -> None:
        self._certain: set[str] = set()
        self._possible: set[str] = set()
        self._public: set[str] = set()

    def exempt(self, names: Iterable[str]) -> None:
        """These are in the archive as names, so there is nothing to gain from masking them."""
        self._public.update(names)

    def is_exempt(self, value: str) -> bool:
        return value in self._public

    def add(self, values: Iterable[str]) -> None:
        """Add values that are secret, however ordinary they look."""
        for value in values:
            self._certain.add(value.strip())
            self.add_possible(value)

    def add_possible(self, value: Any) -> None:
        """Add all that data or text holds, including embedded YAML, the values of settings, and what base64 hides."""
        if isinstance(value, dict) and {"kind", "metadata"} <= value.keys():
            self.add_object(value)
        elif isinstance(value, dict):
            self.add_possible([child for key, child in value.items() if key not in STRUCTURE])
        elif isinstance(value, (list, tuple)):
            for item in value:
                self.add_possible(item)
        elif value is not None and (text := str(value).strip()) not in self._possible:
            self._possible.add(text)
            if documents := embedded_documents(text):
                self.add_possible(documents)
            else:
                self._possible.update(_parts(text))
                self.add_possible(decoded(text))

    def add_object(self, manifest: Document) -> None:
        """Add what a Kubernetes object may hold."""
        self.add_possible(list(values_at(manifest, "metadata.annotations spec.template.metadata.annotations")))
        self.add_possible(list(values_at(manifest, CONTAINERS)))
        if manifest["kind"] == "Secret":
            self.add(decoded(str(value)) or str(value) for value in values_at(manifest, "data.*"))
            self.add(map(str, values_at(manifest, "stringData.*")))
        elif not PLAIN_KINDS.fullmatch(str(manifest["kind"])):
            self.add_possible({key: child for key, child in manifest.items() if key not in ("metadata", "status")})
        else:
            self._certain.update(secrets_in(list(values_at(manifest, "spec.containers spec.template.spec.containers"))))

    def search(self) -> "Search":
        possible = (each for each in self._possible if not is_ordinary(each))
        values = {*self._certain, *possible} - self._public
        return Search(each for each in values if SHORTEST_SEARCHED <= len(each) <= LONGEST_SEARCHED)


class Search:
    """It looks each position of a text up by its first characters, so that many thousands of secrets cost little."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms: dict[str, set[str]] = defaultdict(set)
        for form in (form for secret in secrets for form in _forms(secret)):
            self._forms[form[:SHORTEST_SEARCHED]].add(form)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield where secrets begin and end. They may overlap."""
        for start in range(len(text)):
            for form in self._forms.get(text[start : start + SHORTEST_SEARCHED], ()):
                if (end := _end_of(form, text, start)) > start:
                    yield start, end


def is_ordinary(value: str) -> bool:
    return is_common(value) or bool(ORDINARY.fullmatch(value))


def _end_of(secret: str, text: str, start: int) -> int:
    """Return where the secret ends, also if it was cut short, or `start` if it does not stand there."""
    end = start + len(list(takewhile(bool, map(eq, secret, text[start : start + len(secret)]))))
    if end - start < len(secret):
        is_cut = text[end : end + 1] in ("", "\n", "…") or text[end : end + 4].lstrip().startswith("...")
        return end if is_cut and end - start >= SHORTEST_BEGINNING else start
    # A password such as `cluster` must not eat a part of `clusters`.
    is_in_a_word = text[start - 1 : start].islower() or text[end : end + 1].islower()
    return start if is_in_a_word and WORD.fullmatch(secret) and len(secret) < SHORTEST_BEGINNING else end


def _parts(text: str) -> Iterator[str]:
    """Yield what a log may quote of a file, a command line or a URL."""
    for line in text.splitlines():
        yield line.strip()
        yield re.split(r"=|: ", line, maxsplit=1)[-1].strip(" \t\"',;")
    yield from (word for word in re.split(r"[\s=\"',;&]+", text) if not WORD.fullmatch(word.strip(".:()")))
    for credentials in re.findall(r"(?:^|://)([^/\s]+)@", text):
        yield from (unquote(part) for part in credentials.split(":", 1))
    # As in a registry's `auth`.
    yield from re.findall(r"^[\w.@$-]+:([^/\s]\S+)$", text)


def decoded(text: str) -> str | None:
    """Return the text that this is the base64 of, if it is."""
    with suppress(binascii.Error, ValueError):
        plain = b64decode(text, validate=True).decode()
        return plain if "".join(plain.split()).isprintable() else None
    return None


def _forms(secret: str) -> Iterator[str]:
    data = secret.encode(errors="replace")
    for form in quoted_forms(secret):
        # A JSON log line may hold an error that has quoted it already.
        yield from quoted_forms(form) if "\\" in form else [form]
    yield from (quote(data, safe=""), quote(data), quote_plus(data), data.hex(), data.hex().upper())
    # As Go prints bytes, and as its JSON escapes HTML.
    yield " ".join(map(str, data))
    yield re.sub(r"[<>&]", lambda found: f"\\u{ord(found[0]):04x}", secret)
    if len(secret) >= SHORTEST_BEGINNING:
        yield from (secret.lower(), secret.upper())
    # Within longer base64 it has one of three spellings, whose ends depend on its neighbours.
    for offset, skipped in enumerate((0, 2, 3)):
        core = b64encode(bytes(offset) + data).decode()[skipped : (offset + len(data)) * 4 // 3]
        yield from (core, core.replace("+", "-").replace("/", "_"))
