"""What a plan says of the network."""

from collections.abc import Iterator

from ...._base.errors import name_some
from ...._cluster.session import Session
from ...._cluster.state import ClusterState, Phase
from ...._config.basis import ClusterBasis
from ...._config.kubernetes.chart_values import unknown_values
from ...._config.kubernetes.export import exported_files
from ...._presets.argocd.delivery import Ensured, live_application, title, verdict_on
from ...._presets.cilium.versions import untested_pair
from ...._presets.registry import cni_preset
from .state import CniState, live_network, read_state, wanted_application
from .sync import pending_changes


def network_drift(session: Session, cluster: ClusterState) -> list[str]:
    """It also warns of doubtful settings, and refuses now what a later step would."""
    _warn(session, cluster.basis)
    if session.settings.argocd_enabled or session.settings.gitops_repo:
        exported_files(session.cluster, wanted_application(session, cluster.basis))
    return (
        list(_drift(session, read_state(session)))
        if cluster.phase is Phase.RUNNING and cluster.record_is_stored
        else []
    )


def _warn(session: Session, basis: ClusterBasis) -> None:
    settings = session.settings
    release = cni_preset(settings).release(session.cluster, basis.kube_proxy, basis.running_cilium)
    if release and (problem := untested_pair(release.chart.version, settings.kubernetes_version)):
        session.warn(problem)
    if release and settings.cilium_values:
        archive = session.charts.archive(release.chart)
        for problem in unknown_values(archive, settings.cilium_values, "talos_cilium_values"):
            session.warn(problem)


def _drift(session: Session, state: CniState) -> Iterator[str]:
    settings = session.settings
    if state.is_switching:
        yield "A kube-proxy switch is unfinished."
    else:
        yield from map(str, cni_preset(settings).live_problems(live_network(session), state.record.kube_proxy))
    if settings.cni == "cilium":
        if changes := pending_changes(session, state):
            yield f"Cilium differs from the inventory: {name_some(changes)}."
        if settings.argocd_enabled and state.record.handover != "done":
            yield f"The hand-over of Cilium to Argo CD is {state.record.handover}, and not done."
        return
    wanted = wanted_application(session, state.basis) if settings.argocd_enabled else None
    if wanted and verdict_on(live_application(session, wanted), wanted) is not Ensured.UNCHANGED:
        yield f"{title(wanted)} differs from the inventory."
