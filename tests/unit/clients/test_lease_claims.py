"""The clients claim the Lease, so that no caller can forget to."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import TalosError
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import POD, Kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Output
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from support.offline import PaperCluster


class Claimed(Exception):
    pass


def claim():
    raise Claimed


@pytest.fixture
def identity(tmp_path):
    return PaperCluster(tmp_path).context().session.kubernetes_identity


@pytest.fixture
def kubernetes(identity):
    client = Kubernetes(Transport(), "", list, identity, claim)
    client._exchange = lambda *_: b"{}"
    return client


@pytest.fixture
def talos(identity):
    return TalosApi(Transport(), SimpleNamespace(run=lambda *_: Output(0, "", "")), identity, claim)


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_every_write_to_kubernetes_claims_but_for_a_dry_run(kubernetes, method):
    with pytest.raises(Claimed):
        kubernetes.request(method, POD.path("web", "default"))
    assert kubernetes.request(method, POD.path("web", "default"), query={"dryRun": "All"}) == {}


@pytest.mark.parametrize(
    "command", ["reboot", "etcd leave", "etcd alarm disarm", "service kubelet restart", "unheard-of"]
)
def test_every_talos_command_that_is_not_known_to_read_claims(talos, command):
    with pytest.raises(Claimed):
        talos.call("node", *command.split())


@pytest.mark.parametrize("command", ["get disks", "service", "etcd alarm list", "etcd snapshot file"])
def test_reading_a_node_claims_nothing(talos, command):
    assert talos.call("node", *command.split()).code == 0


def test_check_mode_cannot_write_even_where_no_lease_is_needed(tmp_path):
    session = PaperCluster(tmp_path).context(check_mode=True).session
    session.talos._run = pytest.fail
    with session.without_lease(), pytest.raises(TalosError, match="in check mode"):
        session.talos.call("node", "bootstrap")
