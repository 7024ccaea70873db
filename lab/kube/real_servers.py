"""The real etcd, API server, controller manager and scheduler, started from a control plane's config."""

import asyncio
import json
import shutil
import signal
import ssl
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import aiohttp

from lab.kube import programs
from lab.kube.api import Api, HttpApi
from lab.kube.config import Config
from lab.kube.etcd import QUOTA_FLAG, Database
from lab.kube.hooks import Hook, write_reporter
from lab.kube.objects import Object
from lab.kube.pki import Authority, write_private
from lab.kube.real_etcd import Maintenance
from lab.kube.runtime import until
from lab.kube.servers import INSIDERS, PORT, Servers, kubeconfig_for
from lab.kube.trust import Secrets, Trust
from lab.seam import KubeError, OnWrite

# The lab's kubelets do the node lifecycle controller's work themselves, which spares every heartbeat.
CONTROLLERS = (
    "certificatesigningrequest-signing-controller",
    "clusterrole-aggregation-controller",
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "persistentvolume-binder-controller",
    "persistentvolume-protection-controller",
    "persistentvolumeclaim-protection-controller",
    "replicaset-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "serviceaccount-token-controller",
    "statefulset-controller",
    "taint-eviction-controller",
    "ttl-after-finished-controller",
    "validatingadmissionpolicy-status-controller",
)


class RealServers(Servers):
    authority: Authority

    def __init__(self, directory: Path, address: str, config: Config, on_write: OnWrite | None) -> None:
        super().__init__(directory, address, config)
        self._on_write = on_write
        self._hooks: list[Hook] = []
        self._etcd_url = f"https://{address}:2379"
        self._processes: dict[str, asyncio.subprocess.Process] = {}
        self._audit: dict[str, object] = {}
        self._etcd_trust = config.secrets.etcd
        # Held while etcd is restarted, or its alarms are changed.
        self._etcd_lock = asyncio.Lock()
        self._following: set[asyncio.Task[None]] = set()
        self._injected_alarms: frozenset[str] = frozenset()
        self._take(config.secrets)
        self.tls = self.authority.client_context(INSIDERS, "system:masters")
        self.api = HttpApi(self.url, self.tls)

    def _take(self, secrets: Secrets) -> None:
        """etcd reads its certificate anew for each connection, and whom it trusts only as it starts."""
        self._secrets = secrets
        self.authority = Authority(self.home, "kubernetes", secrets.kubernetes)
        self._etcd_authority = Authority(self.home, "etcd", secrets.etcd)
        self._etcd = self._etcd_authority.issue("etcd", hosts=[self._address])
        self._account_key = write_private(self.home / "service-account.key", secrets.service_account.key.encode())

    def client(self, user: str, group: str) -> Api:
        return HttpApi(self.url, self.authority.client_context(user, group))

    async def serve_webhook(self, name: str, answer: Callable[[Object], Object]) -> str:
        return await self._listen(Hook(answer), self.authority.server_context(name, self._address))

    async def _listen(self, hook: Hook, tls: ssl.SSLContext | None = None) -> str:
        self._hooks.append(hook)
        return await hook.start(self._address, tls)

    def _renew_serving_certificate(self) -> None:
        self._serving = self.authority.issue("kube-apiserver", "kube-master", sorted(self._names))

    async def start(self, names: Iterable[str], snapshot: bytes | None) -> None:
        await self._start_etcd(snapshot)
        if self._on_write:
            self._audit = self._audit_options(await self._listen(write_reporter(self._on_write)))
        self.certify([*self._own_names(), *names])
        await self._start_kubernetes()

    async def restart(self, secrets: Secrets, etcd_trust: Trust) -> None:
        await self._end("kube-scheduler", "kube-controller-manager", "kube-apiserver")
        self._take(secrets)
        self._renew_serving_certificate()
        self.authority.equip(self.tls, self.authority.issue(INSIDERS, "system:masters"))
        async with self._etcd_lock:
            if etcd_trust.accepted != self._etcd_trust.accepted or "etcd" not in self._processes:
                await self._restart_etcd(etcd_trust)
        await self._start_kubernetes()

    async def _restart_etcd(self, trust: Trust) -> None:
        # It does not sync its writes, so it has to end in good order.
        await self._end("etcd", how=signal.SIGTERM)
        self._etcd_trust = trust
        await self._start_etcd(None)
        await self._until_listening("etcd", 2379)

    async def database(self) -> Database:
        async with self._etcd_lock:
            return await self._maintenance().database()

    async def defragment(self) -> None:
        async with self._etcd_lock:
            await self._maintenance().defragment()

    async def disarm(self) -> None:
        async with self._etcd_lock:
            await self._maintenance().disarm()

    def follow_members(self, quota: int, injected_alarms: frozenset[str]) -> None:
        if (quota, injected_alarms) == (self.quota, self._injected_alarms):
            return
        task = asyncio.create_task(self._follow(has_new_quota=quota != self.quota))
        self.quota, self._injected_alarms = quota, injected_alarms
        self._following.add(task)
        task.add_done_callback(self._following.discard)

    async def _follow(self, has_new_quota: bool) -> None:
        async with self._etcd_lock:
            if has_new_quota:
                await self._restart_etcd(self._etcd_trust)
            await self._maintenance().inject(self._injected_alarms)

    def _maintenance(self) -> Maintenance:
        tls = self._etcd_authority.equip(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self._etcd)
        return Maintenance(self._address, tls)

    async def accepts_token(self, token: str) -> bool:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self.authority.files.certificate)
        with suppress(aiohttp.ClientError):
            async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as session:
                return (await session.get(f"{self.url}/api", ssl=tls)).ok
        return False

    async def _start_kubernetes(self) -> None:
        await self._until_listening("etcd", 2379)
        await self._launch("kube-apiserver", self._api_server_options() | self._audit)

        async def ready() -> Object:
            self._check_alive()
            return await self.api.request("GET", "/readyz")

        await until("the API server", ready)
        await self._start_controllers()

    async def _end(self, *names: str, how: int = signal.SIGKILL) -> None:
        for name in filter(self._processes.__contains__, names):
            with suppress(ProcessLookupError):
                self._processes[name].send_signal(how)
        for name in filter(self._processes.__contains__, names):
            await self._processes[name].wait()
            del self._processes[name]

    async def stop(self) -> None:
        for task in self._following:
            task.cancel()
        await self.api.close()
        await self._end(*self._processes)
        for hook in self._hooks:
            await hook.stop()
        shutil.rmtree(self.home / "etcd", ignore_errors=True)

    async def snapshot(self) -> bytes:
        options: dict[str, object] = {
            "endpoints": self._etcd_url,
            "cacert": self._etcd_authority.files.certificate,
            "cert": self._etcd.certificate,
            "key": self._etcd.key,
            "dial-timeout": "60s",
        }
        with tempfile.TemporaryDirectory(dir=self.home) as folder:
            path = Path(folder) / "snapshot"
            await programs.run("etcdctl", ["snapshot", "save", str(path), *programs.flags(options)], self.home)
            return path.read_bytes()

    def database_file(self) -> bytes:
        """The real etcd's own file, as it is on disk. It is read again until no commit came in between."""
        path = self.home / "etcd/member/snap/db"
        earlier, content = None, path.read_bytes()
        while content != earlier:
            earlier, content = content, path.read_bytes()
        return content

    async def _start_etcd(self, snapshot: bytes | None) -> None:
        peer = f"http://{self._address}:2380"
        member: dict[str, object] = {
            "name": "lab",
            "data-dir": self.home / "etcd",
            "initial-cluster": f"lab={peer}",
            "initial-advertise-peer-urls": peer,
        }
        if snapshot is not None:
            path = write_private(self.home / "restored.db", snapshot)
            unchecked = [] if len(snapshot) % 512 == 32 else ["--skip-hash-check"]
            arguments = ["snapshot", "restore", str(path), *unchecked, *programs.flags(member)]
            await programs.run("etcdctl", arguments, self.home)
        options: dict[str, object] = {
            "listen-peer-urls": peer,
            "listen-client-urls": self._etcd_url,
            "advertise-client-urls": self._etcd_url,
            "cert-file": self._etcd.certificate,
            "key-file": self._etcd.key,
            "trusted-ca-file": write_private(self.home / "etcd-trusted.crt", self._etcd_trust.file),
            "client-cert-auth": "true",
            "enable-grpc-gateway": "false",
            "unsafe-no-fsync": "true",
            QUOTA_FLAG: self.quota,
            "heartbeat-interval": 50,
            "election-timeout": 250,
        }
        await self._launch("etcd", member | options)

    def _api_server_options(self) -> dict[str, object]:
        config, serving = self._config, self._serving
        plugins = config.cluster("apiServer", "admissionControl", default=[])
        admission = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins}
        return {
            "bind-address": self._address,
            "advertise-address": self._address,
            "secure-port": PORT,
            "endpoint-reconciler-type": "none",
            "etcd-servers": self._etcd_url,
            "etcd-cafile": self._etcd_authority.accepted,
            "etcd-certfile": self._etcd.certificate,
            "etcd-keyfile": self._etcd.key,
            "etcd-count-metric-poll-period": 0,
            "tls-cert-file": serving.certificate,
            "tls-private-key-file": serving.key,
            "service-account-issuer": config.endpoint,
            "service-cluster-ip-range": ",".join(config.service_subnets),
            "authorization-mode": "Node,RBAC",
            "anonymous-auth": "false",
            "allow-privileged": "true",
            "enable-admission-plugins": "NodeRestriction",
            "admission-control-config-file": self._write("admission", admission),
            "enable-priority-and-fairness": "false",
            "profiling": "false",
            **self._secret_options(),
        }

    def _secret_options(self) -> dict[str, object]:
        secrets = self._secrets
        aggregator = Authority(self.home, "aggregator", secrets.aggregator)
        proxy = aggregator.issue("front-proxy-client")
        encryption = {
            "apiVersion": "apiserver.config.k8s.io/v1",
            "kind": "EncryptionConfiguration",
            "resources": json.loads(secrets.encryption),
        }
        return {
            "client-ca-file": self.authority.accepted,
            "service-account-key-file": write_private(self.home / "service-account.pub", secrets.service_account.file),
            "service-account-signing-key-file": self._account_key,
            "requestheader-client-ca-file": aggregator.accepted,
            "requestheader-allowed-names": "front-proxy-client",
            "requestheader-username-headers": "X-Remote-User",
            "requestheader-group-headers": "X-Remote-Group",
            "proxy-client-cert-file": proxy.certificate,
            "proxy-client-key-file": proxy.key,
            "enable-bootstrap-token-auth": "true",
            "encryption-provider-config": self._write("encryption", encryption),
        }

    def _audit_options(self, url: str) -> dict[str, object]:
        rules = [
            {"level": "None", "users": [INSIDERS, "system:apiserver"]},
            {"level": "None", "userGroups": ["system:nodes"]},
            {"level": "None", "resources": [{"group": "authorization.k8s.io"}, {"group": "authentication.k8s.io"}]},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ]
        policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}
        return {
            "audit-policy-file": self._write("audit-policy", policy),
            "audit-webhook-config-file": self._write("audit-webhook", kubeconfig_for({"server": url}, {})),
            # The lab hears of a write before its client does.
            "audit-webhook-mode": "blocking",
        }

    async def _start_controllers(self) -> None:
        common: dict[str, object] = {
            "kubeconfig": write_private(self.home / "controllers.kubeconfig", self.kubeconfig(INSIDERS)),
            "secure-port": 0,
            "leader-elect": "false",
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
        manager: dict[str, object] = {
            "controllers": ",".join(CONTROLLERS),
            "cluster-signing-cert-file": self.authority.files.certificate,
            "cluster-signing-key-file": self.authority.files.key,
            "root-ca-file": self.authority.files.certificate,
            "service-account-private-key-file": self._account_key,
            "pvclaimbinder-sync-period": "3s",
            "flex-volume-plugin-dir": self.home / "flex-volumes",
        }
        await self._launch("kube-controller-manager", common | manager)
        await self._launch("kube-scheduler", common)

    async def _until_listening(self, program: str, port: int) -> None:
        async def listening() -> bool:
            self._check_alive()
            with suppress(OSError):
                (await asyncio.open_connection(self._address, port))[1].close()
                return True
            return False

        await until(program, listening)

    async def _launch(self, program: str, options: dict[str, object]) -> None:
        with (self.home / f"{program}.log").open("ab") as log:
            self._processes[program] = await programs.launch(program, programs.flags(options), self.home, log)

    def _check_alive(self) -> None:
        for program, process in self._processes.items():
            if process.returncode is not None:
                log = self.home / f"{program}.log"
                raise KubeError(f"{program} exited; {log} ends: {log.read_text(errors='replace')[-500:]}")

    def _write(self, name: str, content: Object) -> Path:
        return write_private(self.home / f"{name}.json", json.dumps(content).encode())
