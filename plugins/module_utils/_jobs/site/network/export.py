"""Writing `gitops/`."""

from dataclasses import dataclass
from pathlib import Path

from ...._base.errors import Problem, Refusal
from ...._clients.files import PUBLIC, write_if_changed
from ...._cluster.session import Session
from ...._config.basis import ClusterBasis
from ...._config.kubernetes.export import HEADER, exported_files
from ...._contracts.release import HelmRelease
from .own_files import read_own_objects
from .state import Ownership, wanted_release


@dataclass(frozen=True)
class Export:
    files: list[Path]
    # The text before and after. A file that is not there has none.
    changed: dict[Path, tuple[str, str]]


def wanted_files(session: Session, basis: ClusterBasis, owner: Ownership | None = None) -> dict[str, str]:
    """Committed, a release for a CNI that another tool owns would fight that tool."""
    cni = None if owner and owner.by_other else wanted_release(session, basis)
    files = session.gitops.documents([*filter(None, [cni]), *session.presets.releases(session.cluster)])
    if cni and owner:
        files[cni.name] = owner.delivery.documents()
    if own := read_own_objects(session):
        files[f"{session.network.folder}-objects"] = list(map(session.gitops.for_git, own.values()))
    return exported_files(files)


def export(session: Session, basis: ClusterBasis, owner: Ownership | None = None) -> Export:
    folder, cni = session.cluster.folder, wanted_release(session, basis)
    if not folder.root.is_dir():
        raise Refusal(Problem("talos_cluster_dir", f"{folder.root} is not a folder", "Create it."))
    wanted = {folder.gitops / name: text for name, text in wanted_files(session, basis, owner).items()}
    present = {
        path: path.read_text(errors="replace") for path in sorted(folder.gitops.glob("*.yaml")) if path.is_file()
    }
    # The user's own files stay.
    outdated = {path: "" for path, text in present.items() if path not in wanted and text.startswith(HEADER)}
    changed = {
        path: (present.get(path, ""), text) for path, text in (wanted | outdated).items() if present.get(path) != text
    }
    if isinstance(cni, HelmRelease) and folder.gitops / f"{cni.name}.yaml" in changed:
        # Values that helm rejects, or that render a Secret, must not reach Git.
        session.manifests.text(cni, basis.kubernetes)
    for path in () if session.check_mode else changed:
        if path in wanted:
            write_if_changed(path, wanted[path], PUBLIC)
        else:
            path.unlink()
    return Export(list(wanted), changed)
