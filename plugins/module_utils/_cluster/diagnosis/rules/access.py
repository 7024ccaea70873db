"""Whether this run can get in at all: its proxy, its clock and its credentials."""

import re
from collections.abc import Iterator, Sequence

from ...._base.commands import command
from ...._base.errors import Problem, Refusal, TalosError
from ...._base.proxy import ProxyFailure
from ...._clients.handshake import GO_ALERT
from ...._clients.talos_api import HungUp
from ...._contracts.finding import Finding, Layer, layers
from ...._talos.machine import Access
from ..readings import NODES, NodeReading, Readings, is_denied
from .evidence import said_by
from .remedies import DIAGNOSE_AGAIN

# What our client reports when it does not trust an API server, or is not let in.
REJECTED = re.compile(r"CERTIFICATE_VERIFY_FAILED|Unauthorized|ALERT_|\(401\)")
NEW_CREDENTIALS = f"Check that they are this cluster's, or issue new ones with {command('credentials')}."
GIVEN_CREDENTIALS = Problem("talos_talosconfig", "the nodes have another certificate authority", NEW_CREDENTIALS)


def cannot_start(error: TalosError) -> Finding:
    """The secrets bundle or the given credentials cannot be opened, or there is no talosctl."""
    if isinstance(error, Refusal):
        return Finding.of("cannot-start", Layer.ACCESS, error.problems[0])
    return Finding("cannot-start", Layer.ACCESS, (), str(error))


def access_findings(readings: Readings) -> Iterator[Finding]:
    nodes = [each for each in readings.nodes.values() if not each.is_removed]
    if behind_proxy := [each for each in nodes if isinstance(each.failure, ProxyFailure)]:
        reasons = tuple(dict.fromkeys(str(each.failure) for each in behind_proxy))
        cause = "the proxy fails, so nothing is known of what is behind it"
        yield _shut_out("proxy-failed", behind_proxy, cause, reasons, f"Repair the proxy. {DIAGNOSE_AGAIN}")
    if skewed := [each for each in nodes if _has_skew(each)]:
        cause = "its clock and this machine's differ, so its certificate is not valid here"
        remedy = "Check its time server, and this machine's clock."
        if len(skewed) > 1 and not readings.members:
            cause, remedy = "this machine's clock differs from all of theirs", "Set this machine's clock by NTP."
        evidence = [line for each in skewed for line in said_by(each, each.probe.detail)]
        yield _shut_out("clock-skew", skewed, cause, evidence, f"{remedy} {DIAGNOSE_AGAIN}")
    if refusing := [each for each in nodes if _refuses(each)]:
        evidence = [line for each in refusing for line in said_by(each, each.failure)]
        cause = "the Talos API does not accept this run's credentials"
        yield _shut_out("credentials-refused", refusing, cause, evidence, NEW_CREDENTIALS)
    if untrusted := _untrusted(readings):
        cause = "this run has no secrets bundle or credentials that the Talos API accepts"
        problem = untrusted[0].trust_problem or GIVEN_CREDENTIALS
        evidence = [f"{problem.subject}: {problem.cause}"]
        yield _shut_out("wrong-bundle", untrusted, cause, evidence, problem.remedy)
    yield from _kubernetes_access(readings)


def _kubernetes_access(readings: Readings) -> Iterator[Finding]:
    rejections = [each.api_blocker for each in readings.controlplanes if REJECTED.search(each.api_blocker or "")]
    is_shut_out = not readings.has_api and bool(rejections or readings.kubeconfig_error)
    hidden = layers(Layer.CONTROL_PLANE) if is_shut_out else frozenset()
    if problem := readings.bundle_problem:
        cause = f"{problem.subject}: {problem.cause}"
        yield Finding("stale-bundle", Layer.ACCESS, (), cause, remedy=problem.remedy, breaks_everywhere=hidden)
    elif is_shut_out and readings.members:
        cause = "this run's credentials do not work for the Kubernetes API"
        evidence = tuple(str(each) for each in (readings.kubeconfig_error, *rejections) if each)
        yield Finding(
            "kubeconfig-refused", Layer.ACCESS, (), cause, evidence, NEW_CREDENTIALS, breaks_everywhere=hidden
        )
    elif NODES in readings.denied:
        # Every role that `credentials` issues may read them, and no verdict is worth anything without them.
        cause = "this run's credentials may not read the Nodes"
        remedy = f"Run {command('credentials')} with the secrets bundle, which grants a reader's rights."
        yield Finding("kubeconfig-refused", Layer.ACCESS, (), cause, (readings.unread[NODES],), remedy)


def is_shut_out(readings: Readings, reading: NodeReading) -> bool:
    """Whether a finding above is the reason why the machine cannot be read."""
    is_behind_proxy = isinstance(reading.failure, ProxyFailure)
    return is_behind_proxy or _has_skew(reading) or _refuses(reading) or reading in _untrusted(readings)


def _untrusted(readings: Readings) -> list[NodeReading]:
    """If some nodes have our certificate authority, the others are at fault, and not this run."""
    if readings.members:
        return []
    return [each for each in readings.nodes.values() if each.probe.access is Access.UNTRUSTED and not each.is_removed]


def _has_skew(reading: NodeReading) -> bool:
    return reading.probe.access is Access.UNREACHABLE and reading.probe.is_on and reading.failure is None


def _refuses(reading: NodeReading) -> bool:
    error = reading.failure
    return error is not None and (is_denied(error) or isinstance(error, HungUp) or GO_ALERT in str(error))


def _shut_out(code: str, nodes: Sequence[NodeReading], cause: str, evidence: Sequence[str], remedy: str) -> Finding:
    hosts = tuple(each.host for each in nodes)
    return Finding(code, Layer.ACCESS, hosts, cause, tuple(evidence), remedy, breaks=layers(Layer.MACHINE))
