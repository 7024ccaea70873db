"""Reading an installer image's reference."""

import re
from dataclasses import dataclass

FACTORY_IMAGE = re.compile(
    r"(?P<registry>[^/]+)/(?:(?P<platform>[a-z0-9-]+)-)?installer(?P<secure>-secureboot)?/(?P<id>[0-9a-f]{64})"
)
STOCK_REPOSITORY = re.compile(r"[^/]+/(?:.*/)?(?:siderolabs|talos-systems)/installer")


@dataclass(frozen=True)
class FactoryImage:
    registry: str
    # Empty in the older form, which names none.
    platform: str
    secure_boot: bool
    schematic_id: str


def repository_of(reference: str) -> str:
    """Without tag and digest."""
    return re.sub(r":[^/]*$", "", reference.partition("@")[0])


def factory_image(reference: str) -> FactoryImage | None:
    match = FACTORY_IMAGE.fullmatch(repository_of(reference))
    return match and FactoryImage(match["registry"], match["platform"] or "", bool(match["secure"]), match["id"])


def is_stock(reference: str) -> bool:
    return not reference or bool(STOCK_REPOSITORY.fullmatch(repository_of(reference)))
