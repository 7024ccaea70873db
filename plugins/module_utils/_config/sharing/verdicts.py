"""What this talosctl has said of a config before. Only digests are kept, under a key that is in the bundle."""

import hmac
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..._base.versions import Version
from ..._talos.bundle import Bundle

# valid: it has passed `talosctl validate`. encoded: it is spelt as talosctl writes it.
Verdict = Literal["valid", "encoded"]
MOST_KEPT = 20_000


class Verdicts:
    def __init__(self, cache: Path, bundle: Bundle, client: Version, *, may_write: bool) -> None:
        self._key = f"{client} {bundle.data['certs']['os']['key']}".encode()
        self._path, self._may_write = cache / self._digest("file", bundle.cluster_id), may_write
        self._known: set[str] = set()
        self._news: list[str] = []
        # Without the file, talosctl is asked again.
        with suppress(OSError, ValueError):
            self._known = set(self._path.read_text().split())

    def has(self, verdict: Verdict, text: str) -> bool:
        return self._digest(verdict, text) in self._known

    def add(self, verdict: Verdict, text: str) -> None:
        if (digest := self._digest(verdict, text)) not in self._known:
            self._known.add(digest)
            self._news.append(digest)

    def save(self) -> None:
        """By appending, since forks save side by side."""
        news, self._news = self._news, []
        if news and self._may_write:
            with suppress(OSError):
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with self._path.open("a" if len(self._known) < MOST_KEPT else "w") as stream:
                    stream.write("".join(f"{digest}\n" for digest in news))

    def _digest(self, purpose: str, text: str) -> str:
        return hmac.digest(self._key, f"{purpose} {text}".encode(), "sha256")[:16].hex()
