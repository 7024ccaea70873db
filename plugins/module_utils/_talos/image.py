"""Images of Talos: the one that a machine booted, an installer, and what an installer's reference tells."""

import re
from dataclasses import dataclass

from .schematic import STOCK, Schematic

METAL = "metal"
PUBLIC_REGISTRY = "factory.talos.dev"
FACTORY_IMAGE = re.compile(
    r"(?P<registry>[^/]+)/(?:(?P<platform>[a-z0-9-]+)-)?installer(?P<secure>-secureboot)?/(?P<id>[0-9a-f]{64})"
)
STOCK_REPOSITORY = re.compile(r"[^/]+/(?:.*/)?(?:siderolabs|talos-systems)/installer")


@dataclass(frozen=True)
class BootedImage:
    """An image that no factory built counts as the stock schematic."""

    schematic_id: str = STOCK.id
    schematic: Schematic | None = STOCK
    # By the names that they run under, such as `iscsi-tools`.
    extensions: tuple[str, ...] = ()
    secure_boot: bool = False
    platform: str = METAL
    # The host of the Image Factory that built it. Empty if that does not name itself, and None if none did.
    factory: str | None = None
    # Those of its extensions that it has because the inventory once named them.
    added: tuple[str, ...] = ()
    # A Secure Boot image has the key to which Talos seals TPM keys, also where the firmware checks no signature.
    has_pcr_signing_key: bool = False


@dataclass(frozen=True)
class InstallerImage:
    reference: str
    # None for an image of the user's own, whose schematic cannot be known.
    schematic_id: str | None
    # Set when the factory may not have seen this schematic yet.
    to_register: Schematic | None = None
    # Extensions that the image must hold, but that can only be checked once it has booted.
    unchecked: tuple[str, ...] = ()


@dataclass(frozen=True)
class FactoryImage:
    registry: str
    # Empty in the older form, which names none.
    platform: str
    secure_boot: bool
    schematic_id: str


def repository_of(reference: str) -> str:
    """Return the reference without its tag and digest."""
    return re.sub(r":[^/]*$", "", reference.partition("@")[0])


def factory_image(reference: str) -> FactoryImage | None:
    match = FACTORY_IMAGE.fullmatch(repository_of(reference))
    return match and FactoryImage(match["registry"], match["platform"] or "", bool(match["secure"]), match["id"])


def is_stock(reference: str) -> bool:
    return not reference or bool(STOCK_REPOSITORY.fullmatch(repository_of(reference)))
