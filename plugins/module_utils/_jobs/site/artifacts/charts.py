"""The charts that the collection installs or exports, and the images that they run."""

from collections.abc import Iterator

from ...._base.errors import Refusal, name_some
from ...._clients.helm import ChartRejected
from ...._cluster.session import Session
from ...._config.kubernetes.images import images_in
from ...._config.paths import leaves
from ...._config.render import ClusterInputs
from ...._config.subnet_families import primary_family
from ...._contracts.release import HelmRelease, Release
from ...._inventory.variables.fields import PREFIX
from .listing import Entry, Listing

# A hook's Job needs its image too, as when a chart makes certificates or is uninstalled. Nothing runs its tests.
WITH_HOOKS = ("--no-hooks=false", "--skip-tests")


def list_charts(session: Session, listing: Listing, inputs: ClusterInputs) -> None:
    defaulted = []
    for release in _releases(session, inputs):
        if not isinstance(release, HelmRelease):
            listing.unknown.append(f"the images from {release.source['repoURL']}, the source in talos_cni_custom")
            continue
        chart = release.chart
        entry: Entry = {"name": chart.name, "version": chart.version.bare, "repository": chart.repository}
        listing.charts.append(entry)
        try:
            entry["sha256"] = session.charts.digest(chart)
            listing.add_images(_images(session, release), f"chart {chart.name}")
        except Refusal as refusal:
            listing.unknown.append(f"the images of the chart {chart.name}, since {refusal.problems[0].cause}")
        except ChartRejected as error:
            # helm may quote any of the values.
            session.redactor.learn_values(str(value) for _, value in leaves(release.values))
            listing.unknown.append(f"the images of the chart {chart.name}, since helm cannot render it: {error}")
        if getattr(session.settings, f"{chart.variables}_version".removeprefix(PREFIX)) is None:
            defaulted.append(f"{chart.variables}_version")
    if defaulted:
        names = name_some(list(dict.fromkeys(defaulted)))
        listing.assumptions.append(f"the default of {names} applies. A running cluster keeps the version that it has")
    listing.unknown += _installed_by_the_user(session)


def _releases(session: Session, inputs: ClusterInputs) -> Iterator[Release]:
    cluster = session.cluster
    if cni := inputs.cni_release(cluster, session.presets.network(session.settings), session.patch_files):
        yield cni
    if session.gitops.is_enabled:
        yield session.gitops.own_release()
    patches = session.patch_files.for_node(cluster.controlplanes[0])
    yield from session.presets.releases(cluster, None, lambda: primary_family(patches))


def _images(session: Session, release: HelmRelease) -> set[str]:
    objects = session.helm.template(
        session.charts.archive(release.chart),
        release=release.name,
        namespace=release.namespace,
        values=release.values,
        kubernetes=session.settings.kubernetes_version,
        options=[*WITH_HOOKS, *(f"--api-versions={api}" for api in release.assumed_apis)],
    )
    return images_in(objects) | set(release.injected_images(objects))


def _installed_by_the_user(session: Session) -> Iterator[str]:
    if not session.network.comes_with_the_cluster:
        yield "the images of a CNI that you install by other means, since talos_cni is unmanaged"
    for preset in sorted({node.settings.storage_preset or "" for node in session.cluster.nodes} - {""}):
        storage = session.presets.storages[preset]
        if storage.needs_disk and not list(storage.releases(session.cluster)):
            yield f"the images of the software for the storage preset {preset}, which you install yourself"
