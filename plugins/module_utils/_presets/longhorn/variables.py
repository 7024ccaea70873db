import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from ..._inventory.variables.fields import AnyCase, FullVersion, Names, Url, Variables


def _longhorn_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    """For one bad tag, Longhorn drops the whole disk and only logs it."""
    for tag in tags:
        if not re.fullmatch(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", tag, re.ASCII):
            raise ValueError(
                f"{tag!r} is not a Longhorn tag. Use up to 63 letters, digits, '-', '_' and '.', "
                "with a letter or digit at both ends"
            )
    return tuple(sorted(set(tags)))


def _with_unit(value: Any) -> Any:
    """Kubernetes writes 50Gi for 50GiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]i?)?B?", str(value).strip(), re.IGNORECASE)
    if not match:
        raise ValueError(f"{value!r} is not a size. Write bytes, or a number with a unit, such as 50GiB")
    return f"{match[1]}{match[2] or ''}B"


Size = Annotated[ByteSize, BeforeValidator(_with_unit)]
Tags = Annotated[Names, AfterValidator(_longhorn_tags)]


class LonghornNodeVariables(Variables):
    """Longhorn on each node"""

    storage_tags: Tags = ()
    """Longhorn tags of the disk."""
    storage_node_tags: Tags = ()
    """Longhorn tags of the node."""
    storage_reserved: Size | None = None
    """Space on the disk that Longhorn leaves unused, in bytes or as in `50GiB`. Unset or 0 means Longhorn's default."""
    storage_register: Annotated[Literal["api", "config"], AnyCase] = "api"
    """How the Node gets its label for Longhorn: through the Kubernetes API after a check of the disk (`api`), or
    through the machine config without a check (`config`)."""


class LonghornVariables(Variables):
    """Longhorn"""

    longhorn_export: bool = True
    """Write a Longhorn release to `gitops/` if a node has the Longhorn preset. Turn this off if you install Longhorn
    yourself."""
    longhorn_version: FullVersion | None = None
    """The version of Longhorn's chart. By default what the cluster runs, else 1.12.1."""
    longhorn_repo: Url = "https://charts.longhorn.io"
    """The Helm repository of Longhorn's chart."""
    longhorn_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values, merged over those that Talos needs."""
