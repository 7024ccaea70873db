"""Listing what a site without internet must mirror. It takes no node, no cluster and no secrets bundle."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...._base.downloads import helm_download, talosctl_download, this_platform
from ...._base.errors import Problem, Refusal, name_some, refuse_if_any
from ...._base.text import read_file
from ...._clients.files import is_encrypted, prepare_private, write_if_changed
from ...._cluster.bootstrap_folder import absent_files, read_bootstrap
from ...._cluster.context import Context, Result
from ...._cluster.each_cluster import each_cluster
from ...._cluster.session import Session
from ...._config.kubernetes.images import images_in
from ...._config.patches.files import PatchFiles
from ...._config.render import ClusterInputs, NodeInputs
from ...._config.user_files import UserFile, UserFiles
from ...._inventory.cluster import Cluster
from ...._talos.bundle import Bundle
from ...._talos.talosctl_fit import release_for
from ..network.own_objects import read_own_objects
from ..review.keyless import load_without_secrets
from .charts import list_charts
from .configs import list_configs
from .listing import Entry, Listing
from .media import list_media


class _FilesAtHand(UserFiles):
    """Reads an encrypted file as empty if this run has no key for it."""

    def __init__(self, context: Context, listing: Listing) -> None:
        super().__init__(context.controller, context.redactor)
        self._listing = listing

    def read(self, path: Path, source: str = "") -> UserFile:
        try:
            return super().read(path, source)
        except Refusal as refusal:
            if not (path.is_file() and is_encrypted(read_file(path))):
                raise
            self._listing.unknown.append(f"the images in {source or path}, since {refusal.problems[0].cause}")
            return UserFile("")


def list_artifacts(context: Context) -> Result:
    """Each list covers its whole cluster, whatever `--limit` says, since it replaces the last one."""
    context.warn_of_unknown_variables()
    files: dict[Path, bool] = {}

    def list_one(cluster: Cluster) -> Entry:
        listing = _list(context, cluster)
        files.update(_write(context, cluster, listing))
        _report(context, cluster, listing.as_data())
        return listing.as_data()

    outcomes = each_cluster(context, partial(load_without_secrets, context, needs_folder=True), list_one)
    result = {"changed": any(files.values()), "files": list(map(str, files)), "clusters": outcomes.results}
    return outcomes.finish(result)


def _list(context: Context, cluster: Cluster) -> Listing:
    listing, settings = Listing(), cluster.settings
    context.exempt_names(cluster)
    session = context.open(cluster, context.check_mode)
    session.files = _FilesAtHand(context, listing)
    session.patch_files = PatchFiles(cluster, context.controller, session.files)
    session.bundle = Bundle.stand_in(session.talosctl.generate_secrets(settings.config_contract))
    context.redactor.learn(session.bundle.data)

    # The CNI's inline manifest is a part of its chart, which is rendered below as a whole.
    inputs = ClusterInputs(settings.kube_proxy_mode, settings.kubernetes_version, inline_cni=False)
    problems: list[Problem] = []
    nodes = dict.fromkeys(cluster.nodes, NodeInputs())
    rendered = session.renderer_for(session.bundle).render(inputs, nodes, problems)
    refuse_if_any(problems)
    configs = {node: rendered[node] for node in cluster.nodes}

    list_configs(session, listing, configs)
    list_charts(session, listing, inputs)
    _list_folders(session, listing)
    list_media(session, listing, configs)
    listing.clients += _clients(cluster)
    return listing


def _list_folders(session: Session, listing: Listing) -> None:
    cluster, locked = session.cluster, list[str]()
    for place, each in (read_bootstrap(session, locked=locked) | read_own_objects(session)).items():
        listing.add_images(images_in([each]), place.partition(": ")[0])
    listing.unknown += (
        f"the images in {source}, since it reads a value for which this run has no key" for source in locked
    )
    absent = [
        *absent_files(cluster),
        *(each for node in cluster.nodes for each in session.patch_files.absent_files(node)),
    ]
    listing.unknown += (f"the images in {each.subject}, since {each.cause}" for each in absent)
    listing.assumptions.append("you mirror your own workloads, and whatever else Git deploys beside the export")


def _clients(cluster: Cluster) -> Iterator[Entry]:
    settings, platform = cluster.settings, this_platform()
    releases = sorted({release_for(node.settings.version) for node in cluster.nodes})
    downloads = [talosctl_download(settings.talosctl_repo, release, platform) for release in releases]
    for each in [*downloads, helm_download(settings.helm_repo, platform)]:
        addresses = {"url": each.url, "checksums_url": each.checksums_url}
        yield {"name": each.program, "version": str(each.version), "platform": platform, **addresses}


def _write(context: Context, cluster: Cluster, listing: Listing) -> dict[Path, bool]:
    """An image that a Vault or SOPS file names is in the files as it is, or nobody could mirror it."""
    out = cluster.folder.out if context.check_mode else prepare_private(cluster.folder.out)
    data = listing.as_data()
    data |= {key: context.redactor.mask(data[key]) for key in ("clients", "unknown")}
    contents = {
        out / "artifacts.json": json.dumps({"cluster": cluster.name, **data}, indent=2) + "\n",
        out / "images.txt": "".join(f"{reference}\n" for reference in sorted(listing.images)),
    }
    return {path: write_if_changed(path, text, check_mode=context.check_mode) for path, text in contents.items()}


def _report(context: Context, cluster: Cluster, data: Entry) -> None:
    counts = ", ".join(f"{key}: {len(data[key])}" for key in ("images", "charts", "manifests", "clients"))
    lines = [f"Cluster {cluster.name} needs what {cluster.folder.out / 'artifacts.json'} lists ({counts})."]
    for medium in data["boot_media"]:
        lines.append(f"{name_some(medium['hosts'])} on {medium['architecture']}:")
        lines += (f"    {medium[key]}" for key in ("disk_image", "iso", "secure_boot_iso", "pxe") if key in medium)
    lines += ["The list assumes that:", *(f"- {each}" for each in data["assumptions"])]
    context.controller.say("\n".join(lines))
    for each in data["unknown"]:
        context.controller.warn(f"Unknown for cluster {cluster.name}: {each.rstrip('.')}.")
