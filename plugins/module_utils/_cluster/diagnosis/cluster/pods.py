"""The state of a cluster's own pods, as evidence."""

from collections.abc import Iterable

from ...._base.workloads import condition, container_statuses, crash_of, is_ready
from ...._base.yaml_text import Document, dig
from ...disruption.drain_rules import full_name, is_finished
from ..readings import Readings


def node_of(pod: Document) -> str:
    return str(dig(pod, "spec", "nodeName", default=""))


def unready(pods: Iterable[Document]) -> list[Document]:
    return [pod for pod in pods if not is_ready(pod) and not is_finished(pod)]


def hosts_of(pods: Iterable[Document], readings: Readings) -> tuple[str, ...]:
    """Return no host if a pod has none, since then no fault of a host accounts for all of them."""
    names = dict.fromkeys(map(node_of, pods))
    return tuple(map(readings.host_of, names)) if all(names) else ()


def describe(pod: Document) -> str:
    if not node_of(pod):
        return f"pod {full_name(pod)} has no node: {condition(pod, 'PodScheduled').get('message', 'no reason given')}"
    return f"pod {full_name(pod)} on {node_of(pod)}: {crash_of(pod) or 'it is not Ready'}"


def how_to_inspect(pod: Document) -> str:
    """A pod whose image cannot be pulled, or that has no node, has no log."""
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    for each in container_statuses(pod):
        if dig(each, "state", "waiting", "reason") == "CrashLoopBackOff":
            return f"Read `kubectl -n {namespace} logs {name} -c {each['name']} --previous`."
    return f"Read the events in `kubectl -n {namespace} describe pod {name}`."
