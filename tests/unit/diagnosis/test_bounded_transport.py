from unittest import mock

import pytest
import urllib3

from ansible_collections.bronze.talos.plugins.module_utils._base import clock
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._clients.bounded_transport import BoundedTransport
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport

NODE = "node.test"


@pytest.fixture
def now():
    monotonic = mock.Mock(return_value=0)
    with clock.using(mock.Mock(monotonic=monotonic)):
        yield monotonic


def call(transport, nodes=NODE):
    transport.call_talos(None, ["get", "version", "--nodes", nodes], 60)


def test_calls_get_short_timeouts_then_the_time_that_is_left_and_then_none(now):
    inner = mock.Mock()
    transport = BoundedTransport(inner, 20)
    for now.return_value in (0, 18):
        call(transport)
        transport.https(None).request("GET", "url", timeout=45)
    assert [each.args[2] for each in inner.call_talos.call_args_list] == [6, 2]
    assert [each.kwargs["timeout"].read_timeout for each in inner.https().request.call_args_list] == [6, 2]
    now.return_value = 20
    with pytest.raises(Unreachable, match="time for reading"):
        call(transport)
    with pytest.raises(urllib3.exceptions.HTTPError, match="time for reading"):
        transport.https(None).request("GET", "url")


@pytest.mark.usefixtures("now")
def test_a_machine_that_was_given_up_is_not_dialled_again():
    inner = mock.Mock()
    transport = BoundedTransport(inner, 20)
    transport.given_up.add(NODE)
    with pytest.raises(Unreachable):
        call(transport)
    with pytest.raises(TimeoutError):
        transport.server_certificate(NODE, 50000, 10)
    assert inner.mock_calls == []


def test_no_method_dials_past_the_transport_that_it_wraps_and_its_proxy():
    inherited = {name for name in vars(Transport) if not name.startswith("_")} - vars(BoundedTransport).keys()
    assert inherited == {"through"}
