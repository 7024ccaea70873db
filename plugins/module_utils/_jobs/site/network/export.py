"""Writing `gitops/`."""

from dataclasses import dataclass
from pathlib import Path

from ...._base.errors import Problem, Refusal
from ...._base.yaml_text import Document
from ...._clients.files import PUBLIC, write_if_changed
from ...._cluster.session import Session
from ...._config.basis import ClusterBasis
from ...._config.kubernetes.export import HEADER, exported_files, file_name
from .state import wanted_application, wanted_objects


@dataclass(frozen=True)
class Export:
    files: list[Path]
    # The text before and after. A file that is not there has none.
    changed: dict[Path, tuple[str, str]]


def export(session: Session, basis: ClusterBasis, live_cni: Document | None = None) -> Export:
    folder, cni = session.cluster.folder, wanted_application(session, basis)
    if not folder.root.is_dir():
        raise Refusal(Problem("talos_cluster_dir", f"{folder.root} is not a folder", "Create it."))
    wanted = {folder.gitops / name: text for name, text in exported_files(session.cluster, cni, live_cni).items()}
    present = {
        path: path.read_text(errors="replace") for path in sorted(folder.gitops.glob("*.yaml")) if path.is_file()
    }
    # The user's own files stay.
    outdated = {path: "" for path, text in present.items() if path not in wanted and text.startswith(HEADER)}
    changed = {
        path: (present.get(path, ""), text) for path, text in (wanted | outdated).items() if present.get(path) != text
    }
    if cni and folder.gitops / file_name(cni) in changed:
        # Values that helm rejects, or that render a Secret, must not reach Git.
        wanted_objects(session, basis)
    for path in () if session.check_mode else changed:
        if path in wanted:
            write_if_changed(path, wanted[path], PUBLIC)
        else:
            path.unlink()
    return Export(list(wanted), changed)
