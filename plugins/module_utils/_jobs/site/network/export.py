"""Writing `gitops/`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...._base.errors import Problem, Refusal
from ...._base.text import text_if_readable
from ...._base.yaml_text import nest
from ...._clients.files import PUBLIC, write_if_changed
from ...._clients.kubernetes import Kubernetes
from ...._cluster.session import Session
from ...._config.kubernetes.export import HEADER, exported_files
from ...._config.render import ClusterInputs
from ...._config.secret_values import deep_leaves, last_key
from ...._config.subnet_families import primary_family
from ...._contracts.release import HelmRelease
from .own_objects import read_own_objects
from .state import Ownership, wanted_release

# This file exists once the run has changed an earlier export, which Git may still hold.
REPLACED = "export-replaced"


@dataclass(frozen=True)
class Export:
    files: list[Path]
    # The text before and after. A file that is not there has none.
    changed: dict[Path, tuple[str, str]]


def wanted_files(
    session: Session, inputs: ClusterInputs, owner: Ownership | None = None, kubernetes: Kubernetes | None = None
) -> dict[str, str]:
    """Committed, a release for a CNI that another tool owns would fight that tool."""
    cni = None if owner and owner.by_other else wanted_release(session, inputs)
    others = session.presets.releases(session.cluster, kubernetes, partial(_primary_family, session))
    files = session.gitops.documents([*filter(None, [cni]), *others])
    if cni and owner:
        files[cni.name] = owner.gitops_release.documents()
    if own := read_own_objects(session):
        files[f"{session.network.folder}-objects"] = list(map(session.gitops.for_git, own.values()))
    return exported_files(files, session.redactor, partial(_is_input, session))


def _primary_family(session: Session) -> int:
    return primary_family(session.patch_files.for_node(session.cluster.controlplanes[0]))


def _is_input(session: Session, source: str) -> bool:
    """Patches and the controller's own values are not exported, and may hold the same name or URL by chance."""
    if session.network.folder and Path(source).is_relative_to(session.cluster.folder.root / session.network.folder):
        return True
    is_for_controller = source.startswith(f"talos_{session.settings.gitops}_")
    return source.endswith(("_values", "_repo", "talos_cni_custom")) and not is_for_controller


def export(session: Session, inputs: ClusterInputs, owner: Ownership | None = None, *, offline: bool = False) -> Export:
    folder, cni = session.cluster.folder, wanted_release(session, inputs)
    if not folder.root.is_dir():
        raise Refusal(Problem("talos_cluster_dir", f"{folder.root} is not a folder", "Create it."))
    texts = wanted_files(session, inputs, owner, None if offline else session.kubernetes)
    wanted = {folder.gitops / name: text for name, text in texts.items()}
    files = filter(Path.is_file, sorted(folder.gitops.glob("*.yaml")))
    present = {path: text_if_readable(path) for path in files}
    # The user's own files stay.
    outdated = {path: "" for path, text in present.items() if path not in wanted and text.startswith(HEADER)}
    final = wanted | outdated
    changed = {path: (present.get(path, ""), text) for path, text in final.items() if present.get(path) != text}
    for before, _ in changed.values():
        # An earlier export may hold a secret, which the diff would show as it goes.
        for place, value in deep_leaves(before):
            session.redactor.learn(nest([last_key(place)], value))
    if isinstance(cni, HelmRelease) and folder.gitops / f"{cni.name}.yaml" in changed:
        # Values that helm rejects, or that render a Secret, must not reach Git.
        session.manifests.text(cni, inputs.kubernetes)
    if any(before for before, _ in changed.values()):
        session.run_file(REPLACED).touch()
    if not session.check_mode:
        for path in changed:
            if path in wanted:
                write_if_changed(path, wanted[path], PUBLIC)
            else:
                path.unlink()
    return Export(list(wanted), changed)
