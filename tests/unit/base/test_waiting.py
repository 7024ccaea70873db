from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base import waiting
from ansible_collections.bronze.talos.plugins.module_utils._base.errors import DeadlineExpired, Unreachable
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure import controlplane_health
from ansible_collections.bronze.talos.plugins.module_utils._cluster.session import Session
from ansible_collections.bronze.talos.plugins.module_utils._operations.upgrade import preflight
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine import Access, Probe


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(waiting, "clock", clock)
    return clock


def lines_of(probe, seconds):
    said = []
    with pytest.raises(DeadlineExpired):
        waiting.wait_for("it", probe, seconds, said.append)
    return said


@pytest.mark.parametrize(
    "cause",
    [
        "read tcp 192.0.2.1:5{0:04}->192.0.2.2:50000: connection reset by peer",
        "read tcp [2001:db8::1]:5{0:04}->[2001:db8::2]:50000: i/o timeout",
        "x509: current time 2030-01-01T00:00:{0:02}Z is before 2030-01-01T00:05:00Z",
        "its certificate begins in {0} s by ours",
        "deadline exceeded after 1m{0}.5s",
    ],
)
def test_a_wait_repeats_a_cause_only_as_its_heartbeat(clock, cause):
    attempts = count()
    assert len(lines_of(lambda: cause.format(next(attempts)), 100)) == 2


def test_a_wait_says_each_new_cause_and_each_step_of_progress(clock):
    causes = ["w1 does not answer", "w2 does not answer", "rebuilding, 10%", "rebuilding, 20%"]
    lines = lines_of(lambda: causes[min(int(clock.now / 5), 3)], 30)
    assert [line.partition(" (")[0] for line in lines] == [f"waiting for it: {each}" for each in causes]
    assert lines[1].endswith(" (6 s of 30 s)")


def test_waits_for_work_under_way_last_as_long_as_the_operator_allows(clock, monkeypatch):
    def unreachable():
        raise Unreachable("no answer")

    session = SimpleNamespace(
        settings=SimpleNamespace(wait_timeout=2000),
        cluster=SimpleNamespace(controlplanes=[]),
        records=SimpleNamespace(read=unreachable),
        api_server_blocker=lambda node: "no answer",
        wait=lambda what, look, judge=None, timeout=2000, left="": waiting.wait_for(what, look, timeout, len),
    )
    session.read_with_retries = partial(Session.read_with_retries, session)
    monkeypatch.setattr(preflight, "probe_all", lambda *_: {"cp1": Probe(Access.UNREACHABLE, "192.0.2.1")})
    with pytest.raises(DeadlineExpired, match="after 2000 s"):
        preflight.observe_settled(session, [])
    with pytest.raises(DeadlineExpired, match="after 2000 s"):
        controlplane_health.wait_until_healthy(session, SimpleNamespace(name="cp1"), "cp1", {})
