from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, field_validator

from ..._base.downloads import HELM_RELEASES, TALOS_RELEASES
from ..._base.versions import OLDEST_KUBERNETES, Version
from .fields import (
    PLAIN_NAME,
    AnyCase,
    CommaSeparated,
    Contract,
    FilePath,
    FullVersion,
    InventoryName,
    InventoryNames,
    Seconds,
    Url,
    Variables,
)
from .proxy import ProxyUrl

PUBLIC_FACTORY = "https://factory.talos.dev"


def _encryption(value: Any) -> Any:
    word = str(value).strip().lower()
    try:
        return word if word == "sops" else TypeAdapter(bool).validate_python(word)
    except ValidationError:
        raise ValueError("it must be true for Ansible Vault, sops, or false") from None


Encryption = Annotated[bool | Literal["sops"], BeforeValidator(_encryption)]
Override = Literal[
    "rename",
    "drop_extensions",
    "install_disk",
    "ownerless_pods",
    "downtime",
    "wipe_data_disks",
    "api_down",
    "replace_image",
    "endpoint",
    "untested",
    "local_data",
    "downgrade",
    "dead_disks",
    "lost_bundle",
    "unverified_snapshot",
    "no_drain",
    "multi_step",
    "outside_window",
    "while_paused",
]


class ClusterVariables(Variables):
    """The cluster"""

    cluster_name: Annotated[InventoryName, PLAIN_NAME]
    """Hosts that share this name form one cluster."""
    endpoint: Url
    """URL of the Kubernetes API, with its port: a VIP, a load balancer or a DNS name."""
    config_contract: Contract
    """The Talos minor version whose config defaults and layout the cluster uses. To move a running cluster to a later
    version, also set `talos_confirm_contract`."""
    kubernetes_version: FullVersion
    """The Kubernetes version. A running cluster moves to it only through the upgrade playbook."""
    cluster_dir: FilePath | None = None
    """The folder for secrets, patches and output, which must exist. By default `clusters/<name>` under the working
    directory."""
    secrets: str | dict[str, Any] | None = Field(default=None, repr=False)
    """The secrets bundle as text or a mapping, from any lookup. By default `secrets.yaml` in the cluster folder, or
    else `secrets.sops.yaml`."""
    encrypt_secrets: Encryption = False
    """How to encrypt a new secrets bundle before writing it: `true` uses the run's Ansible Vault password, and `sops`
    uses SOPS."""
    bootstrap_host: InventoryName | None = None
    """The only node that may bootstrap etcd. By default the first control plane by name. Required under AWX, where a
    job may see only part of the inventory."""
    schedule_on_controlplanes: bool | None = None
    """Run workloads on control planes. False by default, but you must set it if there are no workers."""
    image_factory: Url = PUBLIC_FACTORY
    """The Image Factory that builds installer images."""
    proxy: ProxyUrl | None = Field(default=None, repr=False)
    """An `http://` or `socks5://` proxy for every connection to the nodes and the Kubernetes API, such as the one that
    `ssh -D` opens. It may hold `user:password@`. Downloads follow `https_proxy` instead."""

    @field_validator("endpoint")
    @classmethod
    def _is_an_api_server(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme != "https" or parts.path or parts.port == 0:
            host = f"[{parts.hostname}]" if "[" in parts.netloc else parts.hostname
            raise ValueError(f"it must be https:// and a host and port alone, such as https://{host}:6443")
        return url

    @field_validator("kubernetes_version")
    @classmethod
    def _is_recent(cls, version: Version) -> Version:
        if version.series < OLDEST_KUBERNETES:
            raise ValueError(f"Kubernetes {version} is too old: the collection needs {OLDEST_KUBERNETES} or later")
        return version


class ProgramVariables(Variables):
    """Programs on the controller"""

    talosctl: Annotated[Literal["auto"], AnyCase] | FilePath = Field(default="auto", union_mode="left_to_right")
    """With `auto`, the playbooks choose a talosctl for each node's version, from `PATH`, the cache or a verified
    download. With a path, they use that talosctl for everything."""
    talosctl_repo: Url = TALOS_RELEASES
    """Where talosctl is downloaded from. A mirror needs `VERSION/talosctl-OS-ARCH` and `VERSION/sha256sum.txt`."""
    helm_repo: Url = HELM_RELEASES
    """Where helm is downloaded from if `PATH` has none. A mirror needs `helm-VERSION-OS-ARCH.tar.gz` and its
    `.sha256sum` file."""


class RunVariables(Variables):
    """One run"""

    nodes: InventoryNames = ()
    """The hosts or groups that a playbook such as `reboot` acts on. The inventory may not set it."""
    confirm: InventoryNames = ()
    """Consent to destroy data. Name the hosts or the cluster that will lose it. The inventory may not set it."""
    allow: Annotated[tuple[Annotated[Override, AnyCase], ...], CommaSeparated] = ()
    """Safety checks to override; see docs/reference/consent.md. The inventory may hold only `downtime`,
    `ownerless_pods`, `untested`, `downgrade`, `drop_extensions`, `endpoint`, `rename`, `replace_image` and
    `multi_step`."""
    lock_timeout: Seconds = 300
    """Seconds until the cluster lock expires, if the run that holds it stops renewing it."""
    wait_timeout: Seconds = 900
    """Seconds to wait for one step, such as an install, a reboot or a rollout."""
    try_timeout: Annotated[int, Field(ge=10)] = 60
    """Seconds after which a node reverts a network change that the playbook has not confirmed."""
    fail_on_drift: bool = False
    """Make the plan playbook fail when anything differs."""
    render_stage: Annotated[Literal["bootstrap", "joined"], AnyCase] | None = None
    """Whether rendered configs include the inline CNI manifest (`bootstrap`) or not (`joined`). Required once `gitops/`
    exists."""
