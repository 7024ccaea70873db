from types import SimpleNamespace

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._operations.kubernetes.removed import (
    deprecated_api_warnings,
    stored_object_problems,
)

SCHEDULING = "scheduling.k8s.io/v1alpha2"
REQUESTED = (
    'apiserver_requested_deprecated_apis{group="storage.k8s.io",removed_release="1.37",'
    'resource="volumeattributesclasses",subresource="",version="v1beta1"} 1\n'
)


class Served:
    """An API server with these objects of one API version. Asking it for any other version fails the test."""

    def __init__(self, api_version, **names):
        self._names = names
        self._answers = {
            "/apis": {"groups": [{"versions": [{"groupVersion": api_version}]}]},
            f"/apis/{api_version}": {"resources": [{"name": plural} for plural in names]},
        }

    def request(self, _method, path):
        return self._answers[path]

    def pages(self, kind):
        return [[{"metadata": {"namespace": "jobs", "name": name}}] for name in self._names[kind.plural]]


def problems(kubernetes, running="1.36.1", target="1.37.0"):
    return list(stored_object_problems(kubernetes, Version.parse(running), Version.parse(target)))


def test_stored_objects_that_the_next_version_cannot_read_are_named():
    in_use = Served(SCHEDULING, workloads=["a", "b"])
    [problem] = problems(in_use)
    assert problem.subject == f"API {SCHEDULING}/workloads"
    assert problem.cause == "Kubernetes v1.37 cannot read its stored objects: jobs/a, jobs/b"
    assert problems(in_use, target="1.36.2") == []
    assert problems(Served(SCHEDULING, workloads=[], podgroups=[])) == []
    assert problems(Served("scheduling.k8s.io/v1")) == []


def test_every_api_server_is_asked_about_deprecated_apis():
    def text_from(server, _path):
        if server == "cp2":
            raise Unreachable("cp2 does not answer")
        return REQUESTED if server == "cp3" else ""

    session = SimpleNamespace(
        kubernetes=SimpleNamespace(text_from=text_from),
        api_servers=SimpleNamespace(url=lambda node: node.name),
        settings=SimpleNamespace(kubernetes_version=Version(1, 37, 0)),
    )
    warnings = deprecated_api_warnings(session, [SimpleNamespace(name=name) for name in ("cp1", "cp2", "cp3")])
    assert [(each.hosts, each.subject) for each in warnings] == [
        (("cp2",), "the API server"),
        (("cp3",), "API storage.k8s.io/v1beta1/volumeattributesclasses"),
    ]
