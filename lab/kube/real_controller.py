"""A real GitOps controller from `LAB_PROGRAMS`, whose processes start once the stand-in chart's pod runs."""

import asyncio
import signal
from abc import ABC, abstractmethod
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from lab.kube import programs
from lab.kube.objects import Object, namespace_of
from lab.kube.runtime import Runtime
from lab.programs import command, folder
from lab.seam import KubeError


def require_programs(*names: str) -> None:
    if missing := [name for name in names if not (folder() / name).is_file()]:
        raise KubeError(f"{folder()} (LAB_PROGRAMS) has no {', '.join(missing)}")


class RealController(ABC):
    def __init__(self, runtime: Runtime, home: Path, address: str, kubeconfig: Path, cleanup: AsyncExitStack) -> None:
        self.runtime, self.home, self.address, self.kubeconfig = runtime, home, address, kubeconfig
        # The one that applies objects.
        self.process: asyncio.subprocess.Process | None = None
        self._cleanup = cleanup
        self._queue = runtime.queue(self._start_once)
        runtime.pods.listeners.append(self._pod_changed)

    @abstractmethod
    def is_its_pod(self, pod: Object | None) -> bool: ...

    @abstractmethod
    async def start(self, namespace: str) -> None: ...

    def pause(self, paused: bool) -> None:
        if not self.process:
            raise KubeError("the controller is not running")
        self.process.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)

    async def launch(
        self, name: str, program: Path, options: dict[str, object], environment: dict[str, str]
    ) -> asyncio.subprocess.Process:
        # git runs `argocd` to ask for a private repository's password.
        search_path = ":".join(map(str, [command("helm").parent, command("git").parent, folder()]))
        flags = programs.flags(options)
        arguments = [part for flag in flags for part in flag.split("=")] if name == "redis" else flags
        with (self.home.parent / f"{name}.log").open("ab") as log:
            process = await programs.launch(
                str(program), arguments, self.home, log, environment | {"PATH": search_path}
            )
        self._cleanup.callback(_kill, process)
        return process

    def _pod_changed(self, _old: Object | None, pod: Object | None) -> None:
        if pod and self.is_its_pod(pod):
            self._queue.add(namespace_of(pod))

    async def _start_once(self, namespace: str) -> None:
        if not self.process:
            await self.start(namespace)


def _kill(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
