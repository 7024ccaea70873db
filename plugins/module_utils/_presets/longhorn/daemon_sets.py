"""The volumes of DaemonSets' pods. A drain leaves those pods, so their volumes stay attached as the node goes down."""

from collections.abc import Iterable, Iterator, Mapping

from ..._base.errors import Problem
from ..._clients.kubernetes import POD, Kubernetes
from ..._cluster.disruption.drain_rules import claims_of, controller_of, full_name, is_finished
from .observed import Volume

# By a claim's namespace and name, the pod that uses it.
Users = Mapping[tuple[str, str], str]


def daemon_set_users(kubernetes: Kubernetes, name: str) -> Users:
    pods = kubernetes.find(POD, fields=f"spec.nodeName={name}")
    agents = (pod for pod in pods if controller_of(pod).get("kind") == "DaemonSet" and not is_finished(pod))
    return {claim: full_name(pod) for pod in agents for claim in claims_of(pod)}


def is_shared(volume: Volume) -> bool:
    """Such a volume is attached where its share manager runs, and a drain moves that pod."""
    return volume.spec.get("accessMode") == "rwx" and not volume.spec.get("migratable")


def undetachable_problems(kept: Iterable[Volume], users: Users) -> Iterator[Problem]:
    """`kept` has the volumes that go down with the node, and would be faulted unless they detach first."""
    for volume in kept:
        if pod := users.get(volume.claim):
            cause = f"its last healthy replica is on the node, and the DaemonSet pod {pod} keeps it attached"
            remedy = "Give it a replica on another node, or keep that DaemonSet off the node with a nodeSelector."
            yield Problem(str(volume), cause, remedy)
