"""The real Argo CD in place of the simulated one."""

import asyncio
import secrets
import socket
import sys
from functools import partial
from pathlib import Path

from lab.kube.argocd.controller import APPLICATIONS, is_controller
from lab.kube.objects import Object, is_ready, new, parse_objects
from lab.kube.real_controller import RealController, require_programs
from lab.kube.runtime import until
from lab.programs import command, folder
from lab.seam import KubeError

_MANIFESTS = ("application-crd.yaml", "appproject-crd.yaml", "argocd-cm.yaml")
_REDIS_PORT, _REPO_PORT = 6379, 8081


def _redis() -> Path:
    installed = Path(sys.prefix, "programs", "redis", "bin", "redis-server")
    return installed if installed.exists() else command("redis-server")


def require_usable() -> None:
    """Its controller serves metrics on every address, and has no flag against that."""
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        raise KubeError(
            f"the real Argo CD would listen on {', '.join(others)}; start the lab in a network namespace "
            "that has only loopback: unshare --map-root-user --net, and then ip link set lo up"
        )
    require_programs("argocd", *_MANIFESTS)
    _redis()


class RealArgoCD(RealController):
    def is_its_pod(self, pod: Object | None) -> bool:
        return is_controller(pod) and is_ready(pod)

    async def start(self, namespace: str) -> None:
        await self._supply(namespace)
        address = self.address
        await self.launch("redis", _redis(), {"bind": address, "port": _REDIS_PORT}, {})
        shared = {"redis": f"{address}:{_REDIS_PORT}", "metrics-port": 0}
        await self._argocd(
            "argocd-repo-server",
            shared | {"address": address, "port": _REPO_PORT, "metrics-address": address, "disable-tls": "true"},
            # A socket's path must be short, and git's helper runs in another folder. So this socket is abstract.
            {"ARGOCD_ASK_PASS_SOCK": f"@askpass-{address}", "TMPDIR": str(self.home)},
        )
        self.process = await self._argocd(
            "argocd-application-controller",
            shared
            | {"namespace": namespace, "repo-server": f"{address}:{_REPO_PORT}", "repo-server-plaintext": "true"},
            {"ARGOCD_FAKE_IN_CLUSTER": "true", "KUBECONFIG": str(self.kubeconfig)},
        )

    async def _supply(self, namespace: str) -> None:
        """What the real chart and Argo CD's API server would have made."""
        api = self.runtime.api
        for obj in (obj for name in _MANIFESTS for obj in parse_objects((folder() / name).read_text())):
            placed = {"namespace": namespace} if obj["kind"] == "ConfigMap" else {}
            await api.apply(obj | {"metadata": obj["metadata"] | placed})
        key, labels = {"server.secretkey": secrets.token_hex()}, {"labels": {"app.kubernetes.io/part-of": "argocd"}}
        await api.apply(new("v1", "Secret", "argocd-secret", namespace, metadata=labels, stringData=key))
        anything = {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }
        project = new(APPLICATIONS.api_version, "AppProject", "default", namespace, spec=anything)
        await until("Argo CD's default project", partial(api.apply, project))

    async def _argocd(
        self, name: str, options: dict[str, object], environment: dict[str, str]
    ) -> asyncio.subprocess.Process:
        own = {"ARGOCD_BINARY_NAME": name, "ARGOCD_GPG_ENABLED": "false"}
        return await self.launch(name, folder() / "argocd", options, environment | own)
