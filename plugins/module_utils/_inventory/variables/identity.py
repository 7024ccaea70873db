import re
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, WithJsonSchema, field_validator

from ..._base.certificates import parse_anchor
from ..._base.versions import Version
from ..._base.yaml_text import dig
from .fields import AnyCase, FilePath, Shape, Text, Url, Variables

CredentialsRole = Literal["reader", "operator", "admin"]

UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1), "d": timedelta(days=1)}
LONGEST_LIFETIME = timedelta(days=365)
# Values that would take the issuer or the anchor out of the collection's hands, or put a key in Git.
OWNED_LINKERD_VALUES = (
    "identity.externalCA",
    "identity.issuer.scheme",
    "identity.issuer.tls",
    "identityTrustAnchorsPEM",
)


def _lifetime(value: Any) -> timedelta:
    match = re.fullmatch(r"([1-9]\d{0,5}) ?([mhd])", str(value).strip().lower())
    if not match:
        raise ValueError(f"{value!r} is not a lifetime, such as 30m, 8h or 90d")
    if (lifetime := int(match[1]) * UNITS[match[2]]) > LONGEST_LIFETIME:
        raise ValueError(f"{value} is longer than {LONGEST_LIFETIME.days}d, and a certificate cannot be revoked")
    return lifetime


def _linkerd_version(value: Any) -> Version:
    """The charts of the release edge-26.7.1 have the version 2026.7.1."""
    match = re.fullmatch(r"(?:edge-|v?20)(\d\d)\.(\d\d?)\.(\d+)", str(value).strip().lower())
    if not match:
        raise ValueError(f"{value!r} is neither a chart version such as 2026.7.1 nor a release such as edge-26.7.1")
    return Version(2000 + int(match[1]), int(match[2]), int(match[3]))


Lifetime = Annotated[timedelta, PlainValidator(_lifetime), WithJsonSchema({"type": "string"})]
USER_NAME = Shape(
    r"^[A-Za-z0-9][A-Za-z0-9.@_-]{0,47}$", "up to 48 letters and digits, with . @ _ or - after the first, as in jo.doe"
)
LinkerdVersion = Annotated[Version, PlainValidator(_linkerd_version), WithJsonSchema({"type": "string"})]


class IdentityVariables(Variables):
    """Certificates and credentials"""

    kubelet_serving_certs: bool = False
    """Have kubelets ask for serving certificates, which the playbooks approve once the node is verified."""
    credentials_role: Annotated[CredentialsRole, AnyCase] = "reader"
    """The role that the credentials playbook grants."""
    credentials_talosconfig: bool | None = None
    """Whether the credentials playbook also writes a talosconfig. By default a reader gets none, because Talos lets
    every role read the bootstrap token and the inline manifests."""
    credentials_lifetime: Lifetime = Field(default="8h", validate_default=True)
    """How long issued credentials last, in minutes, hours or days: `30m`, `8h`, `90d`. At most a year."""
    credentials_user: Annotated[Text, USER_NAME] | None = None
    """The user name in issued credentials, which audit logs show. By default the role's name."""
    credentials_dir: FilePath | None = None
    """The folder for issued credentials, which go in `<cluster>/<user>/` there. By default they go to
    `out/credentials/<user>/`."""
    talosconfig: Text | None = Field(default=None, repr=False)
    """A talosconfig to use instead of the secrets bundle: its path or its text."""
    kubeconfig: Text | None = Field(default=None, repr=False)
    """A kubeconfig to use instead of the secrets bundle: its path or its text."""

    @property
    def has_given_credentials(self) -> bool:
        return bool(self.talosconfig or self.kubeconfig)


class LinkerdVariables(Variables):
    """Linkerd"""

    linkerd_version: LinkerdVersion | None = None
    """The version of Linkerd's charts (`2026.7.1`) or its release (`edge-26.7.1`). Unset means no Linkerd."""
    linkerd_repo: Url = "https://helm.linkerd.io/edge"
    """The Helm repository, or a mirror of it."""
    linkerd_values: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Helm values for the `linkerd-control-plane` chart."""
    linkerd_crds_values: dict[str, Any] = Field(default_factory=dict)
    """Helm values for the `linkerd-crds` chart."""
    linkerd_trust_anchor: Text | None = Field(default=None, repr=False)
    """The trust anchor's certificate and key as one PEM text, for SOPS or any other lookup. By default
    `linkerd-trust-anchor.pem` in the cluster folder."""
    linkerd_issuer_lifetime: Lifetime = Field(default="365d", validate_default=True)
    """How long an issuer certificate lasts. The site playbook renews it when less than a third of that time is left."""

    @field_validator("linkerd_values")
    @classmethod
    def _leaves_identity_alone(cls, values: dict[str, Any]) -> dict[str, Any]:
        if owned := [path for path in OWNED_LINKERD_VALUES if dig(values, *path.split(".")) is not None]:
            raise ValueError(f"the collection provides the trust anchor and the issuer. Remove {', '.join(owned)}")
        return values

    @field_validator("linkerd_trust_anchor")
    @classmethod
    def _is_an_anchor(cls, pem: str) -> str:
        parse_anchor(pem.encode())
        return pem

    @field_validator("linkerd_issuer_lifetime")
    @classmethod
    def _outlasts_the_proxies_certificates(cls, lifetime: timedelta) -> timedelta:
        if lifetime < timedelta(days=7):
            raise ValueError("it must be at least 7d, since the mesh stops when no run renews the issuer in time")
        return lifetime
