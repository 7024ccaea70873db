"""The status that a kubelet reports for a pod, and the mirror pods of a control plane."""

import ipaddress
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass

from lab.bridge import static_pod_settings
from lab.kube.config import COMPONENTS, Config, as_text, tag_of
from lab.kube.objects import MIRROR, Object, condition, dig, digest, name_of, new, now, owner_of, reference_to
from lab.seam import Host

_OWN_CONDITIONS = ("Initialized", "ContainersReady", "Ready")


@dataclass
class Run:
    """One start of a pod's containers."""

    boot_id: str
    since: str
    restarts: int
    crash: str = ""


def status(pod: Object, host: Host, run: Run | None) -> Object:
    """The status of a pod that runs, has crashed or, with no run, waits for the network."""
    previous = pod.get("status", {})
    running = bool(run and not run.crash)
    done = running and owner_of(pod)[0] == "Job"
    reason = "PodCompleted" if done else "" if running else "ContainersNotReady"
    result = {
        **previous,
        "phase": "Succeeded" if done else "Running" if run or previous.get("phase") == "Running" else "Pending",
        "hostIP": host.address,
        "hostIPs": [{"ip": host.address}],
        "startTime": previous.get("startTime") or now(),
        "containerStatuses": [_container(pod, each, run, done) for each in pod["spec"]["containers"]],
        "conditions": [
            *(each for each in previous.get("conditions", []) if each["type"] not in _OWN_CONDITIONS),
            condition(previous, "Initialized", True),
            condition(previous, "ContainersReady", not reason, reason),
            condition(previous, "Ready", not reason, reason),
        ],
    }
    if run:
        address = host.address if pod["spec"].get("hostNetwork") else _pod_address(pod, host)
        result |= {"podIP": address, "podIPs": [{"ip": address}]}
    return result


def unreachable_status(pod: Object) -> Object:
    """On a silent node only the Ready condition changes; the containers still look as they last did."""
    previous = pod["status"]
    others = [each for each in previous["conditions"] if each["type"] != "Ready"]
    return {**previous, "conditions": [*others, condition(previous, "Ready", False)]}


def summary(status: Object) -> object:
    """What matters in a status, without the fields that the API server fills in."""
    conditions = {each["type"]: each["status"] for each in status.get("conditions", [])}
    containers = [
        (each.get("containerID"), each["image"], *each["state"]) for each in status.get("containerStatuses", [])
    ]
    return status.get("phase"), status.get("hostIP"), conditions, containers


def _container(pod: Object, container: Object, run: Run | None, done: bool) -> Object:
    common = {"name": container["name"], "image": container["image"], "imageID": "", "ready": False, "started": False}
    if not run:
        return common | {"restartCount": 0, "state": {"waiting": {"reason": "ContainerCreating"}}}
    identity = digest([pod["metadata"]["uid"], container["name"], run.boot_id])
    common |= {"restartCount": run.restarts, "containerID": f"containerd://{identity}"}
    if run.crash:
        return common | {"state": {"waiting": {"reason": "CrashLoopBackOff", "message": run.crash}}}
    if done:
        ended = {"exitCode": 0, "reason": "Completed", "startedAt": run.since, "finishedAt": run.since}
        return common | {"state": {"terminated": ended}}
    return common | {"ready": True, "started": True, "state": {"running": {"startedAt": run.since}}}


def _pod_address(pod: Object, host: Host) -> str:
    subnet = ipaddress.ip_network(Config(host.documents).pod_subnets[0], strict=False)
    return str(subnet[int(digest(pod["metadata"]["uid"]), 16) % subnet.num_addresses])


class StaticPods:
    """The control plane's own pods. Talos counts the versions of each one's settings from every boot."""

    def __init__(self) -> None:
        self._history: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
        # For each host, its latest mirror pods and what they were made from.
        self._latest: dict[str, tuple[object, list[Object]]] = {}

    def mirrors(self, host: Host, node: Object) -> list[Object]:
        if host.role != "controlplane":
            return []
        inputs = (host.documents, host.boot_id, reference_to(node))
        made_from, mirrors = self._latest.get(host.name, (None, []))
        if made_from != inputs:
            mirrors = [self._mirror(host, node, program, section) for program, section in COMPONENTS.items()]
            self._latest[host.name] = deepcopy(inputs), mirrors
        return mirrors

    def _mirror(self, host: Host, node: Object, program: str, section: str) -> Object:
        config = Config(host.documents)
        history = self._history[host.name, host.boot_id, program]
        settings = digest(static_pod_settings(host.documents, section))
        secrets = self._history[host.name, host.boot_id, "secrets"]
        for versions, current in ((history, settings), (secrets, digest(repr(config.secrets.of_static_pods)))):
            if versions[-1:] != [current]:
                versions.append(current)
        image = config.image(section, program)
        identity = digest([settings, len(history), len(secrets)])
        arguments = [
            f"--{key}={as_text(value)}" for key, value in config.cluster(section, "extraArgs", default={}).items()
        ]
        metadata = {
            "labels": {
                "tier": "control-plane",
                "k8s-app": program,
                "component": program,
                "app.kubernetes.io/name": program,
                "app.kubernetes.io/version": tag_of(image).removeprefix("v"),
                "app.kubernetes.io/component": "control-plane",
                "app.kubernetes.io/managed-by": "Talos",
            },
            "annotations": {
                MIRROR: identity,
                "kubernetes.io/config.hash": identity,
                "kubernetes.io/config.source": "http",
                "talos.dev/config-version": str(len(history)),
                "talos.dev/secrets-version": str(len(secrets)),
            },
            "ownerReferences": [reference_to(node)],
        }
        spec = {
            "nodeName": name_of(node),
            "hostNetwork": True,
            "priorityClassName": "system-cluster-critical",
            "tolerations": [{"operator": "Exists", "effect": "NoExecute"}],
            "containers": [{"name": program, "image": image, "command": [f"/usr/local/bin/{program}", *arguments]}],
        }
        return new("v1", "Pod", f"{program}-{name_of(node)}", "kube-system", metadata=metadata, spec=spec)


def mirror_identity(pod: Object) -> str:
    return str(dig(pod, "metadata", "annotations", MIRROR, default=""))
