"""What the lab asks of a cluster's etcd, API server, controller manager and scheduler, real or in memory."""

import base64
import ipaddress
import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from lab.kube.api import Api
from lab.kube.config import Config
from lab.kube.etcd import Database, first_quota
from lab.kube.objects import Object
from lab.kube.pki import Signer
from lab.kube.trust import Secrets, Trust

PORT = 6443
INSIDERS = "lab:insiders"
"""The user name of the lab and of the controllers, whose writes are not reported."""


class Servers(ABC):
    authority: Signer
    api: Api
    """The lab's own way in, which lasts through a change of authority."""

    def __init__(self, directory: Path, address: str, config: Config) -> None:
        self.url = f"https://{address}:{PORT}"
        self.home = directory / "kubernetes"
        shutil.rmtree(self.home, ignore_errors=True)
        self.home.mkdir(mode=0o700, parents=True)
        self._address = address
        self._config = config
        self._names: set[str] = set()
        self.quota = first_quota(config)

    @abstractmethod
    async def start(self, names: Iterable[str], snapshot: bytes | None) -> None: ...

    @abstractmethod
    async def restart(self, secrets: Secrets, etcd_trust: Trust) -> None:
        """With other secrets, and the same data. One that was cancelled half way may be followed by another."""

    @abstractmethod
    async def stop(self) -> None: ...

    @abstractmethod
    def client(self, user: str, group: str) -> Api: ...

    @abstractmethod
    async def accepts_token(self, token: str) -> bool: ...

    @abstractmethod
    async def serve_webhook(self, name: str, answer: Callable[[Object], Object]) -> str:
        """Return the URL under which the API server reaches this admission webhook."""

    @abstractmethod
    async def snapshot(self) -> bytes: ...

    @abstractmethod
    def database_file(self) -> bytes: ...

    @abstractmethod
    async def database(self) -> Database: ...

    @abstractmethod
    async def defragment(self) -> None: ...

    @abstractmethod
    async def disarm(self) -> None: ...

    @abstractmethod
    def follow_members(self, quota: int, injected_alarms: frozenset[str]) -> None:
        """Enforce the smallest quota of the running members, and the alarms of their faults."""

    @abstractmethod
    def _renew_serving_certificate(self) -> None: ...

    def certify(self, names: Iterable[str]) -> None:
        """Make the serving certificate cover these names too. The API server reloads it by itself."""
        if not self._names.issuperset(names := set(names)):
            self._names |= names
            self._renew_serving_certificate()

    def kubeconfig(self, user: str) -> bytes:
        certificate, key = map(_encoded, self.authority.new_pair(user, "system:masters"))
        identity = {"client-certificate-data": certificate, "client-key-data": key}
        server = {"server": self.url, "certificate-authority-data": _encoded(self.authority.pem)}
        return json.dumps(kubeconfig_for(server, identity)).encode()

    def _service_address(self) -> str:
        return str(ipaddress.ip_network(self._config.service_subnets[0], strict=False)[1])

    def _own_names(self) -> list[str]:
        internal = ["kubernetes", "kubernetes.default", "kubernetes.default.svc", "localhost", "127.0.0.1"]
        return [self._address, urlsplit(self._config.endpoint).hostname or "", *internal, self._service_address()]


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


def kubeconfig_for(server: Object, identity: Object) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": server}],
        "users": [{"name": "lab", "user": identity}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "current-context": "lab",
    }
