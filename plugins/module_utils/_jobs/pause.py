"""Pausing a cluster, and lifting its pause. Neither takes the Lease, which the run that is to stop holds."""

import json
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from .._base.certificates import timestamp
from .._base.commands import command
from .._base.errors import Problem, Refusal, certain, name_some
from .._base.runs import Run
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import CONFIG_MAP, LEASE, ApiError, EtcdIsFull, Kubernetes
from .._cluster.diagnosis.cluster.operations import describe_run
from .._cluster.record.format import NAME, NAMESPACE, PAUSED, Record
from .._cluster.record.holder import Holder
from .._cluster.record.journal import ROTATION
from .._cluster.record.maintenance import in_maintenance
from .._cluster.record.pause import Pause, lifting_command
from .._cluster.record.store import NO_RECORD
from .._cluster.session import Session


def set_pause(session: Session, is_wanted: bool) -> dict[str, Any]:
    """Return the cluster's part of the module's result. A cluster that is paused already keeps its first pause."""
    settings = session.settings
    # The session's own client would ask the nodes about the secrets bundle, and refuse during a rotation.
    kubernetes = Kubernetes(
        session.transport, settings.endpoint, session.api_servers.urls, session.kubernetes_identity, lambda: None
    )
    before, after = _store(session, kubernetes, is_wanted)
    was, pause = _pause_in(before), _pause_in(after)
    result: dict[str, Any] = {"changed": was != pause, "pause": pause and pause.as_result(), "finishing": []}
    if pause is None:
        lifted = "would be lifted" if session.check_mode else "is lifted"
        session.say(f"The cluster was {was}. That pause {lifted}." if was else "The cluster is not paused.")
        return result
    state = "would be" if session.check_mode and not was else "is already" if was else "is"
    session.say(f"The cluster {state} {pause}. Lift that with {lifting_command(session)}.")
    record, running = Record.from_config_map(after), _running(session, kubernetes)
    maintenances = in_maintenance(record)
    if running:
        result["finishing"] = [host for host, each in maintenances.items() if each.run == running.identity]
        session.say(_what_the_run_does(running, result["finishing"]))
    else:
        session.say("No run is in progress.")
    session.warn_all(_warnings(session, record, [host for host in maintenances if host not in result["finishing"]]))
    return result


def _store(session: Session, kubernetes: Kubernetes, is_wanted: bool) -> tuple[Document, Document]:
    """Return the record before and after. Only the one key changes, so the record keeps its format."""

    def edited(stored: Document | None) -> Document | None:
        if stored is None:
            raise Refusal(NO_RECORD)
        if bool(_pause_in(stored)) == is_wanted:
            return None
        data = {key: value for key, value in stored.get("data", {}).items() if key != PAUSED}
        if is_wanted:
            owner = Run.of(session.controller.run_id).owner
            data[PAUSED] = json.dumps({"by": owner, "since": timestamp(kubernetes.now())})
        return {**stored, "data": data}

    try:
        if session.check_mode:
            before = kubernetes.get(CONFIG_MAP, NAME, NAMESPACE)
            after = edited(before)
        else:
            before, after = kubernetes.update(CONFIG_MAP, NAME, NAMESPACE, edited)
    except EtcdIsFull:
        cause = "it is full, so the pause can be neither stored nor lifted. No run can begin a node meanwhile"
        raise Refusal(Problem("etcd", cause, f"Run {command('defrag')}, which no pause stops now.")) from None
    except ApiError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        remedy = f"Use the secrets bundle, or a talos_kubeconfig that may update the ConfigMap {NAMESPACE}/{NAME}."
        raise Refusal(Problem("the credentials", str(error), remedy)) from None
    return certain(before), after or certain(before)


def _pause_in(stored: Document) -> Pause | None:
    return Pause.parse(dig(stored, "data", PAUSED, default=""))


def _running(session: Session, kubernetes: Kubernetes) -> Holder | None:
    holder = Holder.of(kubernetes.get(LEASE, NAME, NAMESPACE), kubernetes.now(), session.settings.lock_timeout)
    return holder if holder and holder.is_running else None


def _what_the_run_does(running: Holder, finishing: list[str]) -> str:
    if finishing:
        return f"{describe_run(running)}. It finishes {name_some(finishing)}, and begins no further node."
    return f"{describe_run(running)}. It has no node in maintenance."


def _warnings(session: Session, record: Record, interrupted: list[str]) -> Iterator[Problem]:
    if interrupted:
        remedy = f"A pause does not keep {command('upgrade')} from finishing it or returning it to service."
        yield Problem(name_some(interrupted), "an earlier run stopped in the middle of this node", remedy)
    if ROTATION in record.journal:
        cause = "its rotation is unfinished, so the old secrets may still be accepted"
        remedy = "The rotation stops only before a reboot. Finish it within 12 hours."
        yield Problem(f"cluster {session.cluster.name}", cause, remedy)
