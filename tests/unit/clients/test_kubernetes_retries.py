from types import SimpleNamespace

import pytest
from urllib3 import HTTPResponse
from urllib3.exceptions import ProtocolError

from ansible_collections.bronze.talos.plugins.module_utils._base.clock import Clock
from ansible_collections.bronze.talos.plugins.module_utils._clients import kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import POD, ApiError, Kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._clients.transport import Transport
from ansible_collections.bronze.talos.plugins.module_utils._cluster.enrolment import api_blocker
from support.offline import PaperCluster


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(kubernetes, "clock", SimpleNamespace(sleep=taken.append, now=Clock().now))
    return taken


def answering(tmp_path, *statuses):
    client = Kubernetes(
        Transport(), "", list, PaperCluster(tmp_path).context().session.kubernetes_identity, lambda: None
    )
    answers = (HTTPResponse(b'{"items": []}', {"Retry-After": "3"}, status) for status in statuses)
    client._send = lambda *_: next(answers)
    return client


def test_a_list_waits_as_long_as_a_filling_cache_asks(tmp_path, pauses):
    assert answering(tmp_path, 429, 429, 200).find(POD) == []
    assert pauses == [3, 3]


def test_it_does_not_wait_for_ever(tmp_path, pauses):
    with pytest.raises(ApiError, match="429"):
        answering(tmp_path, *[429] * 50).find(POD)
    assert len(pauses) == len(kubernetes.PAUSES_BEFORE_RETRY)


def test_a_budgets_answer_to_an_eviction_is_left_to_the_drain(tmp_path, pauses):
    with pytest.raises(ApiError, match="429"):
        answering(tmp_path, 429, 200).request("POST", POD.path("web", "default") + "/eviction", {})
    assert pauses == []


READYZ = b"""[+]ping ok
[+]log ok
[-]etcd failed: reason withheld
[-]etcd-readiness failed: reason withheld
[+]informer-sync ok
[+]poststarthook/start-apiserver-admission-initializer ok
[+]poststarthook/generic-apiserver-start-informers ok
[-]poststarthook/rbac/bootstrap-roles failed: reason withheld
readyz check failed
"""


def test_an_api_server_that_is_not_ready_is_described_in_one_line(tmp_path):
    client = answering(tmp_path)
    client._send = lambda *_: HTTPResponse(READYZ, status=500)
    client._pool = SimpleNamespace(request=lambda *_, **__: HTTPResponse(READYZ, status=500))
    failing = "(failing checks: etcd, etcd-readiness and 1 more)"
    assert api_blocker(client) == f"the API server is not ready {failing}"
    assert client.unready_reason("cp1") == f"cp1 is not ready {failing}"


def test_a_long_error_page_is_cut_between_words(tmp_path):
    client = answering(tmp_path)
    client._send = lambda *_: HTTPResponse(b"proxy\nerror\n" * 50, status=400)
    with pytest.raises(ApiError, match=r"\(400\): ((proxy|error) )+\.\.\.$"):
        client.find(POD)


def test_a_run_returns_to_the_endpoint_when_its_fallback_server_loses_etcd(tmp_path):
    """The VIP's hand-over resets the connection, and the first control plane is the one that then leaves etcd."""
    identity = PaperCluster(tmp_path).context().session.kubernetes_identity
    client = Kubernetes(Transport(), "vip", lambda: ["cp1"], identity, lambda: None)
    answers = {
        "vip/readyz": [ProtocolError("Connection reset by peer"), HTTPResponse(b"ok", status=200)],
        "cp1/readyz": [HTTPResponse(b"ok", status=200), *[HTTPResponse(READYZ, status=500)] * 2],
    }

    def request(_method, url, **_):
        answer = answers[url].pop(0)
        if isinstance(answer, Exception):
            raise answer
        return answer

    client._pool = SimpleNamespace(request=request)
    assert client.text("/readyz") == "ok"
    with pytest.raises(ApiError, match="etcd-readiness"):
        client.text("/readyz")
    assert client.text("/readyz") == "ok"
