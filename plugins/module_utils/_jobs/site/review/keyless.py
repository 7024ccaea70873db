"""Rendering a checkout with no key at all. What is encrypted is left out and named, even where a key is at hand."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from ...._base.errors import Problem, Refusal, collecting, name_some, refuse_if_any
from ...._base.text import text_if_readable
from ...._base.versions import Version
from ...._clients import sops
from ...._cluster.context import Context
from ...._cluster.session import Session
from ...._config.patches.files import PatchFiles
from ...._config.render import ClusterInputs, Rendered
from ...._config.user_files import UserFile, UserFiles
from ...._contracts.release import HelmRelease
from ...._inventory.cluster import Cluster, Node
from ...._inventory.hosts import READ_ONCE, InventoryHost, load_clusters
from ...._talos.bundle import Bundle
from ..gitops.review import validate_bootstrap
from ..offline_render import render_offline

VAULT = "$ANSIBLE_VAULT;"


@dataclass
class Checked:
    cluster: Cluster
    # The cluster folder. `cluster.folder` follows the working directory, which changes between two checkouts.
    root: Path
    configs: Mapping[Node, Rendered] = field(default_factory=dict)
    unchecked: list[str] = field(default_factory=list)
    # The text of each encrypted patch, by its path in the cluster folder.
    sealed: dict[str, str] = field(default_factory=dict, repr=False)


class _PlainFiles(UserFiles):
    sealed: dict[str, str]

    def read(self, path: Path, source: str = "") -> UserFile:
        text = text_if_readable(path)
        if not text.startswith(VAULT) and not sops.is_encrypted(text):
            return super().read(path, source)
        self.sealed[source] = text
        return UserFile("", ciphertext=text)


def without_secrets(variables: Mapping[str, Any]) -> Mapping[str, Any]:
    """Hide the variables that hold secrets without reading them, since they are often lookups that decrypt."""
    return ChainMap({name: None for name in READ_ONCE if name in variables}, cast(dict[str, Any], variables))


def load_without_secrets(context: Context, hosts: Sequence[InventoryHost], needs_folder: bool = False) -> list[Cluster]:
    keyless = [replace(host, variables=without_secrets(host.variables)) for host in hosts]
    return load_clusters(keyless, context.presets.schema, needs_folder=needs_folder)


def check(context: Context, cluster: Cluster, bundles: dict[str, Bundle], kubernetes: Version | None = None) -> Checked:
    """Two checkouts share the throw-away `bundles`, and are rendered for one `kubernetes`."""
    checked, settings = Checked(cluster, cluster.folder.root.resolve()), cluster.settings
    context.exempt_names(cluster)
    files = _PlainFiles(context.controller, context.redactor)
    files.sealed = checked.sealed
    patch_files = PatchFiles(cluster, context.controller, files)
    has_chart = _check_charts(context.open(cluster, check_mode=True), patch_files, checked)
    stage = settings.render_stage or ("joined" if cluster.folder.gitops.is_dir() else "bootstrap")
    kubernetes = kubernetes or settings.kubernetes_version
    changes = {"render_stage": stage if has_chart else "joined", "kubernetes_version": kubernetes}
    session = context.open(replace(cluster, settings=settings.model_copy(update=changes)), check_mode=True)
    if cluster.name not in bundles:
        bundles[cluster.name] = Bundle.stand_in(session.talosctl.generate_secrets(settings.config_contract))
        context.redactor.learn(bundles[cluster.name].data)
    session.bundle = bundles[cluster.name]
    session.patch_files = patch_files
    try:
        renders = render_offline(session, context.in_play(session))
    except Refusal as refusal:
        remedy = "If a plain patch is only valid with one of them, move what it needs into the encrypted one."
        hints = [Problem(name_some(sorted(checked.sealed)), "it is encrypted, and was left out", remedy)]
        raise Refusal(*refusal.problems, *(hints if checked.sealed else ())) from None
    refuse_if_any(Problem("its user data", cause, hosts=(host,)) for host, cause in renders.shortfalls.items())
    checked.configs = renders.configs
    for source in sorted(checked.sealed):
        checked.unchecked.append(f"{source}, which is encrypted, and was left out of the configs")
    manifests = _PlainFiles(context.controller, context.redactor)
    manifests.sealed = {}
    checked.unchecked += validate_bootstrap(session, manifests, manifests.sealed)
    if not cluster.folder.root.is_dir():
        checked.unchecked.append(f"patch files, since {cluster.folder.root} does not exist")
    return checked


def _check_charts(session: Session, patch_files: PatchFiles, checked: Checked) -> bool:
    """Render the CNI's chart, if it has one, and return whether the chart is available."""
    cluster, settings = session.cluster, session.settings
    session.presets.releases(cluster)
    inputs = ClusterInputs(settings.kube_proxy_mode, settings.kubernetes_version)
    # The render reports the problems of the patches, from which the CNI takes its IP families.
    with collecting([]):
        inputs = inputs.with_families(cluster, session.network, patch_files)
    release = session.network.release(cluster, inputs.kube_proxy, None, installation=inputs.cni_installation)
    if not isinstance(release, HelmRelease):
        return True
    try:
        session.charts.archive(release.chart)
    except Refusal as refusal:
        checked.unchecked.append(f"the values of {release.name}, since {refusal.problems[0].cause}")
        return False
    session.manifests.text(release, settings.kubernetes_version)
    return True
