"""Objects and checks for the tests of Kubernetes."""

from contextlib import contextmanager

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import POD, ApiError
from lab.kube.objects import is_ready, is_terminating, new, workload
from support.lab import wait_until

CONTAINERS = [{"name": "app", "image": "registry.k8s.io/pause:3.10"}]
EVERYWHERE = [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}]


@contextmanager
def refused(status, words=""):
    with pytest.raises(ApiError) as refusal:
        yield
    assert refusal.value.status == status, refusal.value
    assert words in str(refusal.value)


class Namespace:
    """A namespace of one test, and the collection's client."""

    def __init__(self, kubernetes, name):
        self.kubernetes, self.name = kubernetes, name

    def config_map(self, name="settings", **fields):
        return new("v1", "ConfigMap", name, self.name, **fields)

    def pod(self, name, metadata=None, **spec):
        return new("v1", "Pod", name, self.name, metadata=metadata or {}, spec={"containers": CONTAINERS, **spec})

    def workload(self, kind, pod=None, **spec):
        return workload(kind, "app", self.name, {"app": "app"}, {"containers": CONTAINERS, **(pod or {})}, **spec)

    def budget(self, name="app", **spec):
        selector = {"matchLabels": {"app": "app"}}
        return new("policy/v1", "PodDisruptionBudget", name, self.name, spec={"selector": selector, **spec})

    def create(self, obj, **query):
        kind, _, namespace = self.kubernetes.locate(obj)
        return self.kubernetes.request("POST", kind.path(namespace=namespace), obj, query)

    def put(self, obj, subresource=""):
        return self.kubernetes.request("PUT", self.kubernetes.path_of(obj) + subresource, obj)

    def merge(self, obj, patch):
        return self.kubernetes.merge(*self.kubernetes.locate(obj), patch)

    def live(self, obj):
        return self.kubernetes.get(*self.kubernetes.locate(obj))

    def delete(self, obj, **options):
        return self.kubernetes.request("DELETE", self.kubernetes.path_of(obj), options)

    def evict(self, pod, **options):
        name = pod["metadata"]["name"]
        eviction = new("policy/v1", "Eviction", name, self.name, deleteOptions=options)
        self.kubernetes.request("POST", f"{POD.path(name, self.name)}/eviction", eviction)

    def pods(self):
        return self.kubernetes.find(POD, self.name)

    def ready_pods(self, count):
        def settled():
            pods = self.pods()
            return len(pods) == count and all(is_ready(pod) and not is_terminating(pod) for pod in pods) and pods

        return wait_until(settled, f"{count} ready pods")

    def status(self, obj, **wanted):
        """Wait until the object's status has these values."""

        def reached():
            status = self.live(obj).get("status", {})
            return wanted.items() <= status.items() and status

        return wait_until(reached, f"the status {wanted}", 60)
