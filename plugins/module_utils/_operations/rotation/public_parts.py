"""The parts of a secrets bundle that the cluster record may hold: its certificates, and nothing secret."""

import hmac
import json
from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel

from ..._base.yaml_text import dig
from ..._talos.bundle import PLACES, Bundle, Place
from .secrets import account_public_key


class PublicParts(BaseModel):
    fingerprint: str
    # In the bundle's own layout, for the secrets that the rotation replaces.
    values: dict[str, dict[str, Any]]
    # An HMAC under the rotation's other bundle. Its holder can then trust a server with a certificate from these CAs.
    signature: str = ""

    @classmethod
    def of(cls, bundle: Bundle, secrets: Iterable[str], *, signed_for: Bundle) -> Self:
        values: dict[str, dict[str, Any]] = {}
        for section, key in (place for name in secrets for place in PLACES[name]):
            if dig(bundle.data, section, key):
                values.setdefault(section, {})[key] = _public_part(bundle, (section, key))
        parts = cls(fingerprint=bundle.fingerprint, values=values)
        parts.signature = parts._signature(signed_for)
        return parts

    @property
    def places(self) -> list[Place]:
        return [(section, key) for section, keys in self.values.items() for key in keys]

    def is_signed_for(self, bundle: Bundle) -> bool:
        return hmac.compare_digest(self.signature.encode(), self._signature(bundle).encode())

    def as_bundle(self, other: Bundle) -> Bundle:
        """The secrets that the rotation does not replace are taken from its other bundle."""
        data = {section: dict(values) for section, values in other.data.items() if isinstance(values, dict)}
        for section, keys in self.values.items():
            data[section] |= keys
        return Bundle(data, "the lost bundle", is_partial=True)

    def _signature(self, bundle: Bundle) -> str:
        key = json.dumps([bundle.at(place) for places in PLACES.values() for place in places])
        return hmac.new(key.encode(), json.dumps(self.values, sort_keys=True).encode(), "sha256").hexdigest()


def _public_part(bundle: Bundle, place: Place) -> Any:
    if place == ("certs", "k8sserviceaccount"):
        return {"public": account_public_key(bundle)}
    if place[0] == "certs":
        return {"crt": dig(bundle.data, *place, "crt")}
    if place == ("secrets", "bootstraptoken"):
        # Its ID is the name of its Secret.
        return f"{bundle.bootstrap_token.partition('.')[0]}."
    return ""
