"""A node that refuses a client certificate may close the connection before talosctl has read its alert."""

from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients.handshake import talos_admits
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Output
from ansible_collections.bronze.talos.plugins.module_utils._clients.talos_api import RpcError, TalosApi
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from support.offline import PaperCluster

BROKEN_PIPE = "write tcp 192.0.2.1:41234->192.0.2.11:50000: write: broken pipe"
UNAVAILABLE = "rpc error: code = Unavailable desc = "
ALERT = UNAVAILABLE + 'connection error: desc = "error reading server preface: remote error: tls: unknown certificate"'


@pytest.fixture
def identity(tmp_path):
    return PaperCluster(tmp_path).context().session.talos_identity


def failing_with(*errors):
    outputs = (Output(1, "", error) for error in errors)
    return SimpleNamespace(run=lambda *_: next(outputs))


def test_the_certificate_is_tried_again_until_the_alert_arrives(identity):
    talosctl = failing_with(UNAVAILABLE + BROKEN_PIPE, UNAVAILABLE + "read: connection reset by peer", ALERT)
    assert talos_admits(Transport(), talosctl, "node", identity) is False


@pytest.mark.parametrize("error", [UNAVAILABLE + BROKEN_PIPE, BROKEN_PIPE])
def test_a_broken_pipe_alone_proves_no_refusal_and_its_message_names_both_causes(identity, error):
    with pytest.raises(Unreachable, match="restarting its API, or does not accept this client certificate"):
        talos_admits(Transport(), failing_with(*[error] * 50), "node", identity)


def test_a_broken_pipe_that_the_node_reports_is_its_answer(identity):
    talos = TalosApi(Transport(), failing_with(f"rpc error: code = Unknown desc = {BROKEN_PIPE}"), identity, None)
    with pytest.raises(RpcError):
        talos.get("node", "version")
