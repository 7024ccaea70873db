"""The stand-in for `lab.kube.real_servers.RealServers`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from lab import clock
from lab.kube.api import Api
from lab.kube.config import Config
from lab.kube.etcd import NOSPACE, Database
from lab.kube.memory.apiserver.access import AUTHENTICATED, Access
from lab.kube.memory.apiserver.admission import Admission
from lab.kube.memory.apiserver.call import User
from lab.kube.memory.apiserver.policies import Policies
from lab.kube.memory.apiserver.registry import Registry
from lab.kube.memory.apiserver.server import ApiServer
from lab.kube.memory.apiserver.strategies import Strategies
from lab.kube.memory.client import LocalApi
from lab.kube.memory.controllers.api_services import ApiServices
from lab.kube.memory.controllers.credentials import Credentials
from lab.kube.memory.controllers.daemon_sets import DaemonSets
from lab.kube.memory.controllers.deployments import Deployments, ReplicaSets
from lab.kube.memory.controllers.disruption import Budgets, TaintEviction
from lab.kube.memory.controllers.garbage import GarbageCollector
from lab.kube.memory.controllers.jobs import Jobs
from lab.kube.memory.controllers.manager import Manager
from lab.kube.memory.controllers.scheduler import Scheduler
from lab.kube.memory.controllers.stateful_sets import StatefulSets
from lab.kube.memory.controllers.volumes import Volumes
from lab.kube.memory.objects.kinds import BUILT_IN
from lab.kube.memory.storage import database
from lab.kube.memory.storage.encryption import Encryption
from lab.kube.memory.storage.store import Store, place_of
from lab.kube.objects import Object, new
from lab.kube.pki import Signer
from lab.kube.servers import Servers
from lab.kube.trust import Secrets, Trust
from lab.seam import OnWrite

_CONTROLLERS = (
    *(ApiServices, Budgets, DaemonSets, Deployments, GarbageCollector, Jobs),
    *(ReplicaSets, Scheduler, StatefulSets, TaintEviction, Volumes),
)
_NAMESPACES = ("default", "kube-node-lease", "kube-public", "kube-system")
_PRIORITIES = {"system-cluster-critical": 2000000000, "system-node-critical": 2000001000}


class MemoryServers(Servers):
    def __init__(self, directory: Path, address: str, config: Config, on_write: OnWrite | None) -> None:
        super().__init__(directory, address, config)
        self.authority = Signer("kubernetes", config.secrets.kubernetes)
        # The time makes the uids after a restore differ from those in the snapshot.
        self._store = Store(
            Encryption(config.secrets.encryption), f"{config.secrets.bootstrap_token} {clock.monotonic()}"
        )
        self._policies = Policies(self._store)
        admission = Admission(self._store, config.cluster("apiServer", "admissionControl", default=[]))
        registry = Registry(self._store, Strategies(self._store, config.service_subnets[0]), admission, self._policies)
        self.api_server = ApiServer(registry, Access(self._store, config.secrets, config.endpoint), on_write)
        self.api = LocalApi(self.api_server)
        self._manager = Manager(self.api_server)
        self._serving: bytes | None = None
        self._sizes = Database()

    async def start(self, names: Iterable[str], snapshot: bytes | None) -> None:
        self.certify([*self._own_names(), *names])
        if snapshot is not None:
            database.restore(self._store, snapshot)
        for obj in _first_objects(self._service_address()):
            if place_of(obj) not in self._store.tables[BUILT_IN[obj["kind"]].resource]:
                self._manager.create(BUILT_IN[obj["kind"]], obj)
        self._credentials = Credentials(self._manager, self._config.secrets, self.authority)
        for controller in _CONTROLLERS:
            controller(self._manager)

    async def restart(self, secrets: Secrets, etcd_trust: Trust) -> None:
        self.authority = Signer("kubernetes", secrets.kubernetes)
        self._renew_serving_certificate()
        self._store.encryption = Encryption(secrets.encryption)
        self.api_server.access.secrets = secrets
        self._credentials.take(secrets, self.authority)

    async def stop(self) -> None:
        self._manager.stop()

    def client(self, user: str, group: str) -> Api:
        return LocalApi(self.api_server, User(user, (group, AUTHENTICATED)))

    async def accepts_token(self, token: str) -> bool:
        return self.api_server.access.bearer(token) is not None

    async def serve_webhook(self, name: str, answer: Callable[[Object], Object]) -> str:
        url = f"https://{self._address}/{name}"
        self._policies.webhooks[url] = answer
        return url

    async def database(self) -> Database:
        return replace(self._sizes, alarms=self._store.own_alarms)

    async def defragment(self) -> None:
        self.resize(self._sizes.in_use, self._sizes.in_use)

    async def disarm(self) -> None:
        self._store.own_alarms = frozenset()
        self._enforce_quota()

    def follow_members(self, quota: int, injected_alarms: frozenset[str]) -> None:
        self.quota, self._store.injected_alarms = quota, injected_alarms
        self._enforce_quota()

    def resize(self, size: int, in_use: int) -> None:
        """The sizes do not follow what is stored."""
        self._sizes = Database(size, in_use)
        self._enforce_quota()

    def _enforce_quota(self) -> None:
        """It takes a write to raise the alarm, and in a real cluster the next one is never far."""
        if 0 <= self.quota <= self._sizes.size:
            self._store.own_alarms |= {NOSPACE}

    async def snapshot(self) -> bytes:
        return database.snapshot(self._store)

    def database_file(self) -> bytes:
        return database.dump(self._store)

    @property
    def serving_certificate(self) -> bytes:
        if not self._serving:
            self._serving, _ = self.authority.new_pair("kube-apiserver", "kube-master", sorted(self._names))
        return self._serving

    def _renew_serving_certificate(self) -> None:
        self._serving = None


def _first_objects(service_address: str) -> list[Object]:
    service = {"clusterIP": service_address, "ports": [{"name": "https", "port": 443, "targetPort": 6443}]}
    return [
        *(new("v1", "Namespace", name) for name in _NAMESPACES),
        *(new("scheduling.k8s.io/v1", "PriorityClass", name, value=value) for name, value in _PRIORITIES.items()),
        new("v1", "Service", "kubernetes", "default", spec=service),
    ]
