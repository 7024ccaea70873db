"""KubeVirt's controller: a virtual machine's instance and launcher pod, and what its run strategy restarts."""

from collections.abc import Sequence

from lab.kube.api import ApiError, Resource
from lab.kube.objects import Object, dig, is_ready, name_of, namespace_of, new, reference_to
from lab.kube.operators.base import Operator
from lab.kube.runtime import Runtime, until
from lab.seam import KubeError

_STRATEGIES = ("Always", "RerunOnFailure", "Manual", "Once")
USAGE = f"NAME {'|'.join(_STRATEGIES)} [CLAIM]"
# After a launcher pod was refused.
_RETRY = 5.0
_KINDS = {"VirtualMachine": "virtualmachines", "VirtualMachineInstance": "virtualmachineinstances"}
_INSTANCES = Resource("kubevirt.io/v1", "virtualmachineinstances")


class KubeVirt(Operator):
    api_version = _INSTANCES.api_version
    kinds = _KINDS

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        # By instance: the boot of its node in which the guest started.
        self._boots: dict[str, str] = {}

    async def add(self, arguments: Sequence[str]) -> None:
        """Make a virtual machine and start it."""
        if len(arguments) not in (2, 3) or arguments[1] not in _STRATEGIES:
            raise KubeError(f"it takes {USAGE}")
        name, strategy, *claims = arguments
        await self.define()
        volumes = [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]
        spec = {"runStrategy": strategy, "template": {"spec": {"volumes": volumes}}}
        await self.runtime.api.apply(new(self.api_version, "VirtualMachine", name, "default", spec=spec))

        async def is_running() -> bool:
            instance = await self.runtime.api.get(_INSTANCES.path("default", name))
            return bool(dig(instance, "status", "phase") == "Running")

        await until(f"the virtual machine {name}", is_running, 120)

    async def reconcile(self, owner: Object) -> None:
        api, strategy = self.runtime.api, owner["spec"]["runStrategy"]
        path = _INSTANCES.path(namespace_of(owner), name_of(owner))
        if not (instance := await api.get(path)):
            if strategy in ("Always", "Once") or not dig(owner, "status", "created"):
                await self._start(owner)
            return
        status = await self._status(instance)
        if status != instance.get("status"):
            await api.request("PUT", f"{path}/status", instance | {"status": status})
        if status["phase"] in ("Succeeded", "Failed") and strategy in ("Always", "RerunOnFailure"):
            await api.delete(path)
            if strategy == "Always" or status["phase"] == "Failed":
                await self._start(owner)

    async def _start(self, owner: Object) -> None:
        kind, metadata = "VirtualMachineInstance", {"ownerReferences": [reference_to(owner)]}
        spec = owner["spec"]["template"]["spec"]
        await self.runtime.api.create(
            new(self.api_version, kind, name_of(owner), namespace_of(owner), metadata=metadata, spec=spec)
        )
        await self.owners.set_status(owner, {"created": True})
        self.wake()

    async def _status(self, instance: Object) -> Object:
        """The end of its pod shuts the guest down, which is a success. The end of its node is a failure."""
        status, uid = instance.get("status") or {"phase": "Pending"}, instance["metadata"]["uid"]
        launcher = _launcher(instance)
        pod = self.runtime.pods.get(name_of(launcher), namespace_of(launcher))
        host = self.host_of(pod) if pod else None
        if status["phase"] == "Pending":
            if not pod:
                try:
                    await self.runtime.pods.create(launcher)
                except ApiError:
                    self.wake(_RETRY)
            elif host and is_ready(pod):
                self._boots[uid] = host.boot_id
                return {"phase": "Running", "nodeName": pod["spec"]["nodeName"]}
        elif status["phase"] == "Running":
            if not pod:
                return status | {"phase": "Succeeded"}
            if host and host.up and self._boots.setdefault(uid, host.boot_id) != host.boot_id:
                await self.runtime.pods.set_status(pod, pod["status"] | {"phase": "Failed"})
                return status | {"phase": "Failed"}
        return status


def _launcher(instance: Object) -> Object:
    uid = instance["metadata"]["uid"]
    labels = {"kubevirt.io": "virt-launcher", "kubevirt.io/created-by": uid}
    metadata = {"labels": labels, "ownerReferences": [reference_to(instance)]}
    containers = [{"name": "compute", "image": "quay.io/kubevirt/virt-launcher:v1.9.0"}]
    spec = {"containers": containers, "restartPolicy": "Never", "volumes": instance["spec"]["volumes"]}
    name = f"virt-launcher-{name_of(instance)}-{uid[-5:]}"
    return new("v1", "Pod", name, namespace_of(instance), metadata=metadata, spec=spec)
