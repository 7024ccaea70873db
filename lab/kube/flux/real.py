"""The real source-controller and helm-controller. They start once the stand-in chart's pod runs."""

from pathlib import Path

from lab.kube.flux.kinds import runs
from lab.kube.objects import Object
from lab.kube.real_controller import RealController, require_programs
from lab.programs import folder

_CRDS = "flux-crds.yaml"
_STORAGE_PORT = 9090


def require_usable() -> Path:
    """Gives the CRDs of both."""
    require_programs("source-controller", "helm-controller", _CRDS)
    return folder() / _CRDS


class RealFlux(RealController):
    def is_its_pod(self, pod: Object | None) -> bool:
        return runs(pod, "helm-controller")

    async def start(self, namespace: str) -> None:
        (storage := self.home / "flux-storage").mkdir(exist_ok=True)
        # By default both listen on every address.
        silent: dict[str, object] = {"metrics-addr": 0, "health-addr": 0}
        served = f"{self.address}:{_STORAGE_PORT}"
        environment = {"KUBECONFIG": str(self.kubeconfig), "RUNTIME_NAMESPACE": namespace, "TMPDIR": str(self.home)}
        options = silent | {"storage-path": storage, "storage-addr": served, "storage-adv-addr": served}
        await self.launch("source-controller", folder() / "source-controller", options, environment)
        self.process = await self.launch("helm-controller", folder() / "helm-controller", silent, environment)
