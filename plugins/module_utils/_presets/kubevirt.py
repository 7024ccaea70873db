"""KubeVirt's virtual machines that stay off after their node has been off."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from .._base.errors import Problem
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import CRD, POD, Kind, Kubernetes
from .._cluster.disruption.drain_rules import full_name, is_finished
from .._cluster.session import Session
from .._contracts.finding import Finding, Layer
from .._contracts.guard import Guard

DEFINITION = "virtualmachineinstances.kubevirt.io"
MACHINE = Kind("kubevirt.io/v1", "virtualmachines")
INSTANCE = Kind("kubevirt.io/v1", "virtualmachineinstances")
# On a launcher pod: the UID of its VirtualMachineInstance.
CREATED_BY = "kubevirt.io/created-by"
# The values of a VirtualMachine's `printableStatus` with which it should run, and does not.
FAILING = (
    "CrashLoopBackOff",
    "ErrorUnschedulable",
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrorPvcNotFound",
    "DataVolumeError",
)
START = "Start it with `virtctl start`."
REMEDIES = {
    "Manual": START,
    "RerunOnFailure": START,
    "Once": "To run it once more, delete its VirtualMachineInstance.",
}


@dataclass(frozen=True)
class VirtualMachine:
    name: str
    # Either may be empty: a stopped machine has no instance, and an instance needs no VirtualMachine.
    machine: Document
    instance: Document

    def __str__(self) -> str:
        return f"virtual machine {self.name}"

    @property
    def strategy(self) -> str:
        """One with `spec.running` has none, and behaves as with Always or Halted."""
        return str(dig(self.machine, "spec", "runStrategy", default=""))

    @property
    def may_stay_off(self) -> bool:
        return not self.machine or self.strategy in REMEDIES

    def phase(self, launched: Collection[str]) -> str:
        """After a power cut, an instance says Running until KubeVirt has noticed that its pod has ended."""
        phase = str(dig(self.instance, "status", "phase", default="Pending" if self.instance else ""))
        return "Failed" if phase == "Running" and self.instance["metadata"]["uid"] not in launched else phase


class KubeVirtGuard(Guard):
    system = "KubeVirt"

    def __init__(self, session: Session) -> None:
        self._session = session

    def findings(self) -> Iterator[Finding]:
        """These are warnings, since a machine may fail for reasons of its guest's own."""
        machines = read_machines(self._session.kubernetes)
        for problem in self._stopped(machines, ()):
            yield replace(
                Finding.of("virtual-machine-off", Layer.WORKLOADS, problem, is_warning=True), stands_alone=True
            )
        for each in machines:
            if (state := dig(each.machine, "status", "printableStatus")) in FAILING:
                namespace, _, name = each.name.partition("/")
                remedy = f"Read `kubectl -n {namespace} describe virtualmachine {name}`."
                problem = Problem(str(each), f"it does not start ({state})", remedy)
                yield Finding.of("virtual-machine-failing", Layer.WORKLOADS, problem, is_warning=True)

    def manual_workloads(self) -> dict[str, list[str]]:
        by_node = defaultdict(list)
        for each in read_machines(self._session.kubernetes):
            if each.may_stay_off and dig(each.instance, "status", "phase") == "Running":
                by_node[each.instance["status"]["nodeName"]].append(str(each))
        return by_node

    def not_restarted(self, manual_workloads: Collection[str]) -> Iterator[Problem]:
        return self._stopped(read_machines(self._session.kubernetes), manual_workloads)

    def _stopped(self, machines: list[VirtualMachine], manual_workloads: Collection[str]) -> Iterator[Problem]:
        if not machines:
            return
        kubernetes = self._session.kubernetes
        pods = (pod for pod in kubernetes.find(POD, labels="kubevirt.io=virt-launcher") if not is_finished(pod))
        launched = {pod["metadata"]["labels"].get(CREATED_BY) for pod in pods}
        for each in machines:
            if not stays_off(each, each.phase(launched), was_running=str(each) in manual_workloads):
                continue
            if each.machine:
                cause = f"it is off, and with runStrategy {each.strategy} KubeVirt does not start it again"
                yield Problem(str(each), cause, REMEDIES[each.strategy])
            else:
                yield Problem(str(each), "it is off, and has no VirtualMachine", "Delete it and create it again.")


def stays_off(machine: VirtualMachine, phase: str, was_running: bool) -> bool:
    """A guest that shuts down in time has succeeded, whoever asked it to. A power cut leaves its instance Failed."""
    if not machine.may_stay_off or dig(machine.machine, "status", "stateChangeRequests"):
        return False
    if phase == "Failed":
        return machine.strategy != "RerunOnFailure"
    if not phase and machine.strategy == "Once":
        return False
    return was_running and phase in ("", "Succeeded")


def read_machines(kubernetes: Kubernetes) -> list[VirtualMachine]:
    if kubernetes.get(CRD, DEFINITION) is None:
        return []
    machines, instances = ({full_name(each): each for each in kubernetes.find(kind)} for kind in (MACHINE, INSTANCE))
    names = sorted(machines.keys() | instances.keys())
    return [VirtualMachine(name, machines.get(name, {}), instances.get(name, {})) for name in names]
