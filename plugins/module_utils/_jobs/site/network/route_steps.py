"""The steps of a route that move a chart, which is otherwise the work of site.yml."""

from collections.abc import Callable, Iterator, Sequence

from ...._base.commands import again
from ...._base.errors import Problem
from ...._base.versions import Version
from ...._cluster.route.charts import chart_component, installed_charts
from ...._cluster.route.route import RouteStep, Versions
from ...._cluster.route_pins import Pins, cni_variable
from ...._cluster.session import Session
from ...._cluster.state import ClusterState
from ...._contracts.release import HelmRelease
from ...._inventory.variables.fields import PREFIX
from .export import export
from .own_objects import read_own_objects
from .review import review_release
from .state import ownership, read_state, record_rollout, state_of, wait_for_rollout, wanted_release

LEFT = f"No further step was begun. Correct the cause, and run {again('upgrade')}."


def review_cni(session: Session, state: ClusterState) -> Sequence[Problem]:
    """Fetch the chart of the session's version, and return what site.yml would refuse of it."""
    release = wanted_release(session, state.inputs)
    if not isinstance(release, HelmRelease):
        return []
    session.manifests.text(release, state.inputs.kubernetes)
    return review_release(session, state, release, read_own_objects(session))


def unfinished_cni_step(
    session: Session, state: ClusterState, running: Versions, open_session: Callable[[Pins], Session]
) -> RouteStep | None:
    """Return the step that a killed run has begun. The route lacks it if every agent has the new image."""
    variable, version, proven = cni_variable(session.cluster), state.inputs.running_cni, state.inputs.proven_cni
    is_set = getattr(session.settings, variable.removeprefix(PREFIX), None)
    if not (is_set and version and proven and proven < version):
        return None
    pinned = open_session(Pins(charts={variable: str(version)}))
    owner = ownership(pinned, state_of(pinned, state))
    if owner.by_other or owner.gitops_release.is_external:
        return None
    after = Versions(running.talos, running.kubernetes, {**running.charts, variable: version})
    return RouteStep(session.network.name, variable, proven, version, after, release=owner.release.name, is_begun=True)


def remember_cni_chart(session: Session, state: ClusterState) -> None:
    """Store the chart's digest before its rollout. After a kill at its end, no step would come back to it."""
    if isinstance(release := wanted_release(session, state.inputs), HelmRelease):
        session.charts.digest(release.chart)
        session.remember_charts()


def settle_cni(session: Session, state: ClusterState) -> None:
    """Wait for a new version of the CNI to roll out, as after the commit that a route has asked for."""
    if state.inputs.running_cni != state.inputs.proven_cni and not session.check_mode:
        wait_for_rollout(session, LEFT)
        record_rollout(session)


def wait_for_chart(session: Session, component: str, version: Version) -> None:
    def blockers() -> Iterator[str]:
        for installed in installed_charts(session):
            if installed.system == component and (oldest := chart_component(session, installed).oldest) < version:
                yield f"a part of it is still at {oldest.bare}"

    if not session.check_mode:
        session.wait(f"{component} {version.bare} to roll out", blockers, left=LEFT)


def ask_for_commit(session: Session, component: str, version: Version, release: str, owner: str) -> str:
    """Export the releases with the session's versions, and return what the user has to do with them."""
    folder, files = session.cluster.folder.gitops, []
    file = folder / f"{release}.yaml"
    if session.gitops.exports:
        state = read_state(session)
        files = export(session, state.inputs, ownership(session, state) if session.network.agent else None).files
    then = f"Once the cluster runs {component} {version.bare}, run {again('upgrade')}. Leave the inventory as it is."
    if owner != "Git" or file not in files:
        return f"Set the chart's version to {version.bare} where {owner} has it. {then}"
    written = "would write" if session.check_mode else "has written"
    if len(names := _released_together(session, release)) > 1:
        listed = ", ".join(f"{name}.yaml" for name in names)
        return (
            f"This run {written} the releases of {component} {version.bare} to {listed} in {folder}. Commit and push "
            f"these files together, or make the same changes in the releases that your Git has instead. {then}"
        )
    return (
        f"This run {written} {version.bare} to {file}. Commit and push that file, or set the chart's version "
        f"to {version.bare} in the release that your Git has instead. {then}"
    )


def _released_together(session: Session, release: str) -> list[str]:
    """A storage system may have several charts, and a new version may add one."""
    for storage in session.presets.storages.values():
        names = [each.name for each in storage.releases(session.cluster, session.kubernetes)]
        if release in names:
            return names
    return [release]
