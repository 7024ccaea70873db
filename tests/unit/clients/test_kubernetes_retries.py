from types import SimpleNamespace

import pytest
from urllib3 import HTTPResponse

from ansible_collections.bronze.talos.plugins.module_utils._clients import kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import POD, ApiError, Kubernetes
from support.offline import PaperCluster


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(kubernetes, "time", SimpleNamespace(sleep=taken.append))
    return taken


def answering(tmp_path, *statuses):
    client = Kubernetes("", list, PaperCluster(tmp_path).context().session.kubernetes_identity, lambda: None)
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
