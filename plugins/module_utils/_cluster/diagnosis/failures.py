"""Ending the message of a wait that has given up, or of a call without an answer, with the findings for its nodes."""

import re
from collections.abc import Sequence

from ..._base.commands import command
from ..._base.errors import TalosError, Unreachable, name_some
from ..._contracts.finding import Finding, Layer
from ..._inventory.cluster import Node
from ..._talos.machine import Access
from ..session import Session
from .diagnose import Diagnosis, diagnose

HEADING = "A diagnosis found"
MOST_FINDINGS = 3
# Refusals say this too. It is never the cause, and the user has to know whether etcd is.
API_IS_DOWN = "API does not answer"
WORD = re.compile(r"\w(?:[\w.-]*\w)?")
IPV6_ADDRESS = re.compile(r"[\da-f]*:[\da-f:]*[\da-f]")
# A sentence from its command on. The playbooks that are listed here do their work without the node.
NEEDS_THE_NODE = re.compile(
    r"(`ansible-playbook bronze\.talos\.(?!(?:destroy|diagnose|remove|shutdown|status)\b)[^`]*`.*?)\.(?=\s|$)"
)


def with_findings(session: Session, message: str) -> str:
    """Return the message, and the findings if it reports a wait of this session that has given up.

    Callers put such a wait's words into errors, refusals and warnings of their own, or go on without a word.
    """
    if waits := [wait for wait in session.expired_waits if wait in message]:
        return diagnosed(session, message, " ".join(waits))
    return message


def add_findings(session: Session, error: TalosError) -> None:
    """Extend the error with which a task fails. It may be that of another cluster, which is left as it is."""
    message = str(error)
    if HEADING in message:
        return
    lacks_an_answer = isinstance(error, Unreachable) or API_IS_DOWN in message
    is_this_cluster = f"cluster {session.cluster.name}:" in message or hosts_named(message, session.cluster.nodes)
    if lacks_an_answer and is_this_cluster:
        error.args = (diagnosed(session, message, message),)
    else:
        error.args = (with_findings(session, message),)


def diagnosed(session: Session, message: str, subject: str) -> str:
    """Return the message, and the findings for the hosts that `subject` names."""
    try:
        nodes = session.all_nodes()
        diagnosis = diagnose(session, nodes)
    except Exception as error:
        # Whatever goes wrong here must not hide the failure that it was to explain.
        return f"{message}\nThe diagnosis of this failure has failed too: {session.controller.as_failure(error)}"
    return explained(message, diagnosis, hosts_named(subject, nodes))


def hosts_named(text: str, nodes: Sequence[Node]) -> list[str]:
    """Return the hosts whose name, hostname or address is in the text."""
    words = {*WORD.findall(text), *IPV6_ADDRESS.findall(text)}
    return [node.name for node in nodes if words & {node.name, node.hostname, node.address}]


def explained(message: str, diagnosis: Diagnosis, hosts: Sequence[str]) -> str:
    # The run's own work is unfinished too, but that is the wait's result and not its cause.
    causes = [finding for finding in diagnosis.problems if finding.layer is not Layer.OPERATIONS]
    # A node may be well and wait for another, as a drain does for a volume's other replica.
    causes = [finding for finding in causes if any(map(finding.concerns, hosts))] or causes
    if not causes:
        unread = f", but could not read {name_some(list(diagnosis.unread))}" if diagnosis.unread else ""
        return f"{message}\n{HEADING} no fault{unread}."
    if unreachable := _unreachable(diagnosis, causes):
        condition = f"once {name_some(unreachable)} {'answers' if len(unreachable) == 1 else 'answer'}"
        message = NEEDS_THE_NODE.sub(lambda found: f"{found[1]}, {condition}.", message)
    lines = [message, f"{HEADING}:"]
    lines += (f"{number}. {finding}" for number, finding in enumerate(causes[:MOST_FINDINGS], 1))
    if more := len(causes[MOST_FINDINGS:]):
        lines.append(f"{command('diagnose')} shows {more} more.")
    return "\n".join(lines)


def _unreachable(diagnosis: Diagnosis, causes: Sequence[Finding]) -> list[str]:
    at_fault = {host for finding in causes for host in finding.hosts}
    readings = diagnosis.readings.nodes.items()
    return [host for host, each in readings if host in at_fault and each.probe.access is Access.UNREACHABLE]
