"""The configs that this talosctl has found valid. Only digests are kept, under a key from the secrets bundle."""

import hmac
from contextlib import suppress
from pathlib import Path

from ..._base.versions import Version
from ..._talos.bundle import Bundle

MOST_KEPT = 20_000


class Verdicts:
    def __init__(self, cache: Path, bundle: Bundle, client: Version, save_in: Path | None) -> None:
        """`save_in` is the cache, or a folder of the run if that may not write the cache."""
        self._key = f"{client} {bundle.data['certs']['os']['key']}".encode()
        name = self._digest("the file's name")
        self._path = save_in / name if save_in else None
        self._known: set[str] = set()
        self._news: list[str] = []
        # Without the file, talosctl is asked again.
        for folder in dict.fromkeys([cache, save_in or cache]):
            with suppress(OSError, ValueError):
                self._known.update((folder / name).read_text().split())

    def __contains__(self, config: str) -> bool:
        return self._digest(config) in self._known

    def add(self, config: str) -> None:
        self._known.add(digest := self._digest(config))
        self._news.append(digest)

    def save(self) -> None:
        """Append to the file, since several forks may save at once."""
        news, self._news = self._news, []
        if news and self._path:
            with suppress(OSError):
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with self._path.open("a" if len(self._known) < MOST_KEPT else "w") as stream:
                    stream.write("".join(f"{digest}\n" for digest in news))

    def _digest(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(), "sha256")[:16].hex()
