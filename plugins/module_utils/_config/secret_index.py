"""Finding known secrets in a text, at a cost that does not grow with their number. Each host may have its own."""

from collections.abc import Iterable

from .secret_values import SHORTEST_SEARCHED


class SecretIndex:
    """A set of secrets that threads may share. None may be shorter than SHORTEST_SEARCHED."""

    def __init__(self) -> None:
        self._by_beginning: dict[str, set[str]] = {}

    def add(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            self._by_beginning.setdefault(secret[:SHORTEST_SEARCHED], set()).add(secret)

    def discard(self, secrets: Iterable[str]) -> None:
        for secret in secrets:
            self._by_beginning[secret[:SHORTEST_SEARCHED]].discard(secret)

    def begun_in(self, text: str) -> list[str]:
        """Return the secrets whose first characters occur in the text."""
        pieces = (text[start : start + SHORTEST_SEARCHED] for start in range(len(text) - SHORTEST_SEARCHED + 1))
        beginnings = {piece for piece in pieces if piece in self._by_beginning}
        return [secret for beginning in beginnings for secret in tuple(self._by_beginning[beginning])]

    def found_in(self, text: str) -> list[str]:
        return [secret for secret in self.begun_in(text) if secret in text]
