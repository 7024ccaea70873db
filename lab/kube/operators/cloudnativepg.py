"""CloudNativePG's operator: a database's pods and budgets, the switchover on a cordon, and the failover."""

from collections.abc import Mapping, Sequence

from lab import clock
from lab.kube.api import PODS
from lab.kube.objects import (
    Object,
    annotations_of,
    dig,
    is_ready,
    is_terminating,
    labels_of,
    name_of,
    namespace_of,
    new,
    reference_to,
)
from lab.kube.operators.base import Operator
from lab.kube.runtime import Runtime, until
from lab.kube.servers import Servers
from lab.seam import KubeError

USAGE = "NAME HOST... [no-budgets] [local] [synchronous=N] [operator=VERSION]"
CLUSTER, ROLE = "cnpg.io/cluster", "cnpg.io/instanceRole"
HIBERNATION = "cnpg.io/hibernation"
HEALTHY, WAITING = "Cluster in healthy state", "Waiting for the instances to become active"
# On a database: its instances' nodes, and whether local volumes tie them to those.
_NODES, _LOCAL = "lab.bronze.talos/nodes", "lab.bronze.talos/local"
# On a database and its pods. Upstream writes it only to the pods.
_VERSION = "cnpg.io/operatorVersion"
_KINDS = {"Cluster": "clusters"}
_PROMOTION = 1.5
_HOSTNAME = "kubernetes.io/hostname"


class CloudNativePg(Operator):
    api_version = "postgresql.cnpg.io/v1"
    kinds = _KINDS

    def __init__(self, runtime: Runtime, servers: Servers) -> None:
        super().__init__(runtime)
        self._servers = servers
        # By pod and boot: the API servers' CA as its instance manager started.
        self._authorities: dict[tuple[str, str], bytes] = {}
        # The databases that have had all their synchronous standbys since they last started.
        self._committing: set[str] = set()
        # By database: when its promotion began, and the process that serves as its primary.
        self._promoting: dict[str, float] = {}
        self._serving: dict[str, str] = {}

    async def add(self, arguments: Sequence[str]) -> None:
        options = dict(each.split("=", 1) for each in arguments if "=" in each)
        words = [each for each in arguments if each not in ("no-budgets", "local") and "=" not in each]
        if len(words) < 2 or options.keys() - {"synchronous", "operator"}:
            raise KubeError(f"it takes {USAGE}")
        name, nodes = words[0], list(map(self.node_of, words[1:]))
        await self.define()
        notes = {_NODES: " ".join(nodes), **({_LOCAL: "true"} if "local" in arguments else {})}
        notes[_VERSION] = options.get("operator", "1.30.0")
        spec: Object = {"instances": len(nodes), "enablePDB": "no-budgets" not in arguments}
        if "synchronous" in options:
            spec["postgresql"] = {"synchronous": {"method": "any", "number": int(options["synchronous"])}}
        await self.runtime.api.apply(
            new(self.api_version, "Cluster", name, "default", metadata={"annotations": notes}, spec=spec)
        )

        async def is_healthy() -> bool:
            return bool(dig(self.owners.get(name, "default"), "status", "phase") == HEALTHY)

        await until(f"the database {name}", is_healthy, 120)

    async def reconcile(self, owner: Object) -> None:
        uid, wanted = owner["metadata"]["uid"], owner["spec"]["instances"]
        names = [f"{name_of(owner)}-{number + 1}" for number in range(wanted)]
        pods = {name: pod for name in names if (pod := self.runtime.pods.get(name, namespace_of(owner)))}
        current, target = (dig(owner, "status", key, default=names[0]) for key in ("currentPrimary", "targetPrimary"))
        ready = [name for name, pod in pods.items() if is_ready(pod) and self.uptime(pod) is not None]
        if await self._hibernate(owner, pods, current):
            return
        self._observe(owner, pods.get(current))
        self._observe_commits(owner, current, ready)
        cut_off = {name for name in ready if self._has_lost_the_api(pods[name])}
        if current != target and target in ready:
            if cut_off & {current, target}:
                self.wake(_PROMOTION)
            elif clock.monotonic() - self._promoting.setdefault(uid, clock.monotonic()) >= _PROMOTION:
                current = target
                del self._promoting[uid]
            else:
                self.wake(_PROMOTION / 4)
        elif dig(owner, "status", "phase") and (uid in self._serving or ready):
            target = self._next_primary(current, pods, ready, wanted) or current
        phase = "Switchover in progress" if current != target else HEALTHY if len(ready) == wanted else WAITING
        status: Object = {
            "currentPrimary": current,
            "targetPrimary": target,
            "readyInstances": len(ready),
            "phase": phase,
        }
        if annotations_of(owner).get(HIBERNATION) == "on":
            status["conditions"] = [{"type": HIBERNATION, "status": "False", "reason": "WaitingForHealthy"}]
        await self.keep_budgets(owner, _budgets(owner))
        for index, name in enumerate(names):
            role = "primary" if name == current else "replica"
            if name not in pods:
                await self.runtime.pods.create(_pod(owner, index, role))
            elif labels_of(pods[name])[ROLE] != role and not is_terminating(pods[name]):
                await self.runtime.api.patch(PODS.path_of(pods[name]), {"metadata": {"labels": {ROLE: role}}})
        if status != owner.get("status"):
            await self.owners.set_status(owner, status)

    async def _hibernate(self, owner: Object, pods: Mapping[str, Object], primary: str) -> bool:
        """Only a healthy database begins. Its primary stops first, with no switchover."""
        status = owner.get("status", {})
        if annotations_of(owner).get(HIBERNATION) != "on" or status.get("phase") != HEALTHY:
            return False
        self._serving.pop(owner["metadata"]["uid"], None)
        self._committing.discard(owner["metadata"]["uid"])
        for pod in [pods[primary]] if primary in pods else list(pods.values()):
            await self.runtime.pods.delete(pod)
        state = {"status": "False", "reason": "DeletingPods"} if pods else {"status": "True", "reason": "Hibernated"}
        if (asleep := status | {"readyInstances": 0, "conditions": [{"type": HIBERNATION, **state}]}) != status:
            await self.owners.set_status(owner, asleep)
        return True

    def _observe(self, owner: Object, primary: Object | None) -> None:
        uid, runs = owner["metadata"]["uid"], primary is not None and self.uptime(primary) is not None
        former = self._serving.pop(uid, None)
        if primary and runs:
            self._serving[uid] = f"{name_of(primary)} {primary['metadata']['uid']}"
        is_replaced = former and primary and former != self._serving.get(uid) and former.split()[0] == name_of(primary)
        if former and (not runs or is_replaced):
            self.runtime.harm("database without a primary", "", f"{former.split()[0]} stopped while it was the primary")

    def _observe_commits(self, owner: Object, primary: str, ready: list[str]) -> None:
        """With `dataDurability: preferred`, the operator lowers the number to that of the standbys which are ready."""
        uid, synchronous = owner["metadata"]["uid"], dig(owner, "spec", "postgresql", "synchronous", default={})
        needed = 0 if synchronous.get("dataDurability") == "preferred" else synchronous.get("number", 0)
        if len(ready) - 1 >= needed:
            self._committing.add(uid)
        elif uid in self._committing and primary in ready:
            self._committing.remove(uid)
            detail = f"{name_of(owner)} has {len(ready) - 1} of the {needed} standbys that a commit waits for"
            self.runtime.harm("database commits hang", "", detail)

    def _has_lost_the_api(self, pod: Object) -> bool:
        """Its instance manager needs the API for a switchover, and before client-go 0.36 it reads the CA once."""
        host, authority = self.host_of(pod), self._servers.authority.pem
        first = self._authorities.setdefault((pod["metadata"]["uid"], host.boot_id if host else ""), authority)
        version = tuple(map(int, annotations_of(pod)[_VERSION].split(".")))
        return first != authority and (version < (1, 28, 3) or version == (1, 29, 0))

    def _next_primary(self, current: str, pods: Mapping[str, Object], ready: list[str], wanted: int) -> str | None:
        others = [name for name in ready if name != current]
        if current not in ready:
            return next(iter(others), None)
        node = pods[current]["spec"]["nodeName"]
        is_settled = len(ready) == wanted and all(pods[name]["spec"]["nodeName"] != node for name in others)
        if self.is_cordoned(pods[current]) and is_settled:
            return next((name for name in others if not self.is_cordoned(pods[name])), None)
        return None


def _budgets(owner: Object) -> dict[str, Object]:
    spec, name = owner["spec"], name_of(owner)
    window = spec.get("nodeMaintenanceWindow", {})
    is_open = window.get("inProgress") and window.get("reusePVC", True)
    least = {
        "primary": int(not (is_open and spec["instances"] == 1)),
        "replica": 0 if is_open else spec["instances"] - 2,
    }
    return {
        f"{name}-{role}".removesuffix("-replica"): {
            "minAvailable": count,
            "selector": {"matchLabels": {CLUSTER: name, ROLE: role}},
        }
        for role, count in least.items()
        if count > 0 and spec.get("enablePDB", True)
    }


def _pod(owner: Object, index: int, role: str) -> Object:
    notes, name = owner["metadata"]["annotations"], name_of(owner)
    home = notes[_NODES].split()[index : index + 1] or ["none"]
    near = {"matchExpressions": [{"key": _HOSTNAME, "operator": "In", "values": home}]}
    apart = {"topologyKey": _HOSTNAME, "labelSelector": {"matchLabels": {CLUSTER: name}}}
    affinity = {
        "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": near}]},
        "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]},
    }
    spec = {
        "containers": [{"name": "postgres", "image": "ghcr.io/cloudnative-pg/postgresql:18"}],
        "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
        **({"nodeSelector": {_HOSTNAME: home[0]}} if _LOCAL in notes else {"affinity": affinity}),
    }
    labels = {CLUSTER: name, ROLE: role, "cnpg.io/podRole": "instance"}
    metadata = {"labels": labels, "annotations": {_VERSION: notes[_VERSION]}, "ownerReferences": [reference_to(owner)]}
    return new("v1", "Pod", f"{name}-{index + 1}", namespace_of(owner), metadata=metadata, spec=spec)
