"""Bringing the running CNI of an unmanaged cluster under its preset."""

from collections.abc import Iterator
from dataclasses import replace

from ...._base.errors import Problem, Refusal, certain, refuse_if_any
from ...._base.yaml_text import dig
from ...._clients.kubernetes import ApiError
from ...._cluster.record.format import Record
from ...._cluster.session import Session
from ...._config.kubernetes.objects import difference_lines
from ...._contracts.release import HelmRelease
from .admission import TAKEOVER
from .state import HANDS_OFF, CniState, live_network, ownership, wanted_objects, wanted_release
from .sync import hands_off, restart_notes, restarting


def takeover_notes(session: Session, state: CniState) -> Iterator[str]:
    """It refuses what `take_over` would."""
    name, owner = session.network.name, _judged_owner(session, state)
    yield f"{name} comes under its preset."
    if owner:
        yield f"{hands_off(session, ownership(session, state))}. No pod restarts."
    else:
        yield from list(restart_notes(session, state)) or ["No pod restarts."]


def take_over(session: Session, state: CniState) -> bool:
    """Only the record changes, in one write. The steps that follow treat the CNI like any other."""
    settings = session.settings
    if not state.record.is_taken_over_by(settings):
        return False
    owner = _judged_owner(session, state)

    def change(record: Record) -> None:
        record.cni, record.kube_proxy = settings.cni, settings.kube_proxy_mode
        # Not yet done: Talos may still list its objects, and would prune them.
        record.handover = "adopted" if owner else record.handover

    if not session.check_mode:
        session.records.update(change, {TAKEOVER: settings.cni, HANDS_OFF: owner})
    return True


def _judged_owner(session: Session, state: CniState) -> str | None:
    network, live = session.network, live_network(session)
    agent = certain(network.agent)
    if live.agent is None:
        cause = f"the cluster has no DaemonSet {agent.namespace}/{agent.name} to take over"
        raise Refusal(Problem("talos_confirm_cni", cause, "Set talos_cni back to unmanaged."))
    remedy = "Give talos_kube_proxy the mode that the cluster runs in."
    refuse_if_any(replace(each, remedy=remedy) for each in network.live_problems(live, state.inputs.kube_proxy))
    if not (owner := ownership(session, state).by_other):
        refuse_if_any(_changed_settings(session, state, dict(live.config or {})))
        try:
            restarting(session, state)
        except ApiError as error:
            cause = f"the preset's workloads cannot replace its own: {error}"
            raise Refusal(Problem("talos_confirm_cni", cause)) from None
    return owner


def _changed_settings(session: Session, state: CniState, running: dict[str, str]) -> Iterator[Problem]:
    """A manifest does not tell the values that it was rendered from, so the inventory has to state them."""
    release, config = wanted_release(session, state.inputs), certain(session.network.agent).config
    if not isinstance(release, HelmRelease):
        return
    variables = release.chart.variables
    if release.chart.version != state.inputs.running_cni:
        cause = f"it must be that of the running {session.network.name}, {state.inputs.running_cni}, for the takeover"
        yield Problem(f"{variables}_version", cause, "Upgrade afterwards.")
        return
    maps = (each for each in wanted_objects(session, state.inputs) if each["kind"] == "ConfigMap")
    rendered = dig(next((each for each in maps if each["metadata"]["name"] == config), None), "data", default={})
    # To the agent, an empty setting is one that is not there.
    before, after = ({key: value for key, value in each.items() if value} for each in (running, rendered))
    if lines := difference_lines(config, before, after):
        cause = "\n    ".join(["they would change its settings (running -> rendered):", *lines])
        remedy = "\n  State the values that it was installed with. Where the preset owns the key, leave it unmanaged."
        yield Problem(f"{variables}_values", cause, remedy)
