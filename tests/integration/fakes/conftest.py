"""One cluster in memory and one in the real lab. Each test here runs against both, with the same assertions."""

import pytest


@pytest.fixture(scope="module", params=["memory", pytest.param("real", marks=pytest.mark.extended)])
def cluster(request, tmp_path_factory):
    # A conftest is read before Ansible's collection loader is set up, so it must not import the collection yet.
    from support.rolling import BARE, running_cluster

    options = {"controlplanes": 1, "workers": 1, "spare": 2, "no_storage": True, "in_memory": request.param == "memory"}
    with running_cluster(tmp_path_factory.mktemp(request.param), BARE, **options) as running:
        yield running


@pytest.fixture
def session(cluster):
    from support.in_process import open_context

    context = open_context(cluster.lab.directory)
    with context.session.without_lease():
        yield context.session
    context.close()


@pytest.fixture
def space(session):
    """A new namespace, once Kubernetes has furnished it."""
    from integration.fakes.manifests import Namespace

    from lab.kube.objects import new
    from support.lab import wait_until

    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}}
    namespace = session.kubernetes.request("POST", "/api/v1/namespaces", namespace)
    space = Namespace(session.kubernetes, namespace["metadata"]["name"])
    furniture = new("v1", "ServiceAccount", "default", space.name), space.config_map("kube-root-ca.crt")
    wait_until(lambda: all(map(space.live, furniture)), "the namespace's account and CA")
    yield space
    session.kubernetes.delete(*session.kubernetes.locate(namespace))
