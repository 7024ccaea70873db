"""The real Argo CD in place of the simulated one. Its processes start once the stand-in chart's controller pod runs."""

import asyncio
import secrets
import signal
import socket
import sys
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

from lab.kube import programs
from lab.kube.argocd.controller import APPLICATIONS, is_controller
from lab.kube.objects import Object, is_ready, namespace_of, new, parse_objects
from lab.kube.runtime import Runtime, until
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
    if missing := [name for name in ("argocd", *_MANIFESTS) if not (folder() / name).is_file()]:
        raise KubeError(f"{folder()} (LAB_PROGRAMS) has no {', '.join(missing)}")
    _redis()


class RealArgoCD:
    def __init__(self, runtime: Runtime, home: Path, address: str, kubeconfig: Path, cleanup: AsyncExitStack) -> None:
        self._runtime = runtime
        self._home = home
        self._address = address
        self._kubeconfig = kubeconfig
        self._cleanup = cleanup
        self._controller: asyncio.subprocess.Process | None = None
        self._queue = runtime.queue(self._start)
        runtime.pods.listeners.append(self._pod_changed)

    def pause(self, paused: bool) -> None:
        if not self._controller:
            raise KubeError("Argo CD is not running")
        self._controller.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)

    def _pod_changed(self, _old: Object | None, pod: Object | None) -> None:
        if pod and is_controller(pod) and is_ready(pod):
            self._queue.add(namespace_of(pod))

    async def _start(self, namespace: str) -> None:
        if self._controller:
            return
        await self._supply(namespace)
        argocd, address = folder() / "argocd", self._address
        await self._launch("redis", _redis(), {"bind": address, "port": _REDIS_PORT}, {})
        shared = {"redis": f"{address}:{_REDIS_PORT}", "metrics-port": 0}
        await self._launch(
            "argocd-repo-server",
            argocd,
            shared | {"address": address, "port": _REPO_PORT, "metrics-address": address, "disable-tls": "true"},
            # A socket's path is short, so this one is relative.
            {"ARGOCD_ASK_PASS_SOCK": "askpass.sock", "TMPDIR": str(self._home)},
        )
        self._controller = await self._launch(
            "argocd-application-controller",
            argocd,
            shared
            | {"namespace": namespace, "repo-server": f"{address}:{_REPO_PORT}", "repo-server-plaintext": "true"},
            {"ARGOCD_FAKE_IN_CLUSTER": "true", "KUBECONFIG": str(self._kubeconfig)},
        )

    async def _supply(self, namespace: str) -> None:
        """What the real chart and Argo CD's API server would have made."""
        api = self._runtime.api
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

    async def _launch(
        self, name: str, program: Path, options: dict[str, object], environment: dict[str, str]
    ) -> asyncio.subprocess.Process:
        search_path = ":".join(str(command(each).parent) for each in ("helm", "git"))
        environment = environment | {"ARGOCD_BINARY_NAME": name, "ARGOCD_GPG_ENABLED": "false", "PATH": search_path}
        flags = programs.flags(options)
        arguments = [part for flag in flags for part in flag.split("=")] if name == "redis" else flags
        with (self._home.parent / f"{name}.log").open("ab") as log:
            process = await programs.launch(str(program), arguments, self._home, log, environment)
        self._cleanup.callback(_kill, process)
        return process


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
