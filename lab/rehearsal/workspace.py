"""What a rehearsal's command sees of this machine: copies of the project, another home, and the lab's names."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from lab.layout import LabError
from lab.rehearsal import kernel
from lab.rehearsal.inventory import Host, Inventory

# They lead to real machines, agents or repositories, or to folders that are read-only here.
DROPPED = re.compile(
    r"(?i:.*_proxy)|SSH_AUTH_SOCK|SSH_AGENT_PID|KUBECONFIG|K8S_AUTH_.*|HELM_KUBE.*|TALOSCONFIG|TALOS_HOME|OMNI.*"
    r"|SIDERO.*|DOCKER_HOST|CONTAINER_HOST|DBUS_SESSION_BUS_ADDRESS|GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX|COMMON_DIR)"
    r"|MOLECULE_EPHEMERAL_DIRECTORY|XDG_(CACHE|STATE)_HOME|PYTHONDONTWRITEBYTECODE|LAB_MEMO"
)
# In a cluster's folder, these belong to the real cluster.
CLUSTER_STATE = ("secrets.yaml", "secrets.sops.yaml", "linkerd-trust-anchor.pem", "bundles", "out")
# `adopt` writes this for a running node, and `site` refuses to install a machine with it.
ADOPTED_IMAGE = "host_patches/*/installer-image.yaml"
OUTPUT_FOLDERS = ("talos_backup_dir", "talos_credentials_dir")
# These are credentials, or files that a program has to write.
HIDDEN_IN_HOME = {
    ".kube": {"config", "cache"},
    ".talos": {"config"},
    ".ansible": {"tmp", "cp", "pc", "galaxy_cache", "galaxy_token"},
}
LARGEST_COPY = 16 * 1024**2


def enter_environment(scratch: Path) -> None:
    """Change this process's environment, which the lab and the command inherit."""
    for name in [name for name in os.environ if DROPPED.fullmatch(name)]:
        del os.environ[name]
    home, temporary, commands = scratch / "home", scratch / "tmp", scratch / "bin"
    _link_entries(Path.home(), home, but={".cache", *HIDDEN_IN_HOME})
    for name, hidden in HIDDEN_IN_HOME.items():
        _link_entries(Path.home() / name, home / name, but=hidden)
    temporary.mkdir()
    # From the lab's own environment, for a user who has not activated it.
    own = Path(sys.prefix, "bin")
    _link_entries(own, commands, but={path.name for path in own.glob("*")} - {"lab", "kubectl", "helm", "sops"})
    os.environ.update(
        HOME=str(home),
        PATH=os.pathsep.join([*os.get_exec_path(), str(commands)]),
        TMPDIR=str(temporary),
        ANSIBLE_LOCAL_TEMP=str(temporary / "ansible"),
        ANSIBLE_REMOTE_TMP=str(temporary / "ansible"),
        ANSIBLE_SSH_CONTROL_PATH_DIR=str(temporary / "ssh"),
        # Or else each task would compile a newly installed collection again.
        PYTHONPYCACHEPREFIX=str(temporary / "bytecode"),
        LAB_REHEARSAL=str(scratch),
    )
    tempfile.tempdir = str(temporary)


def _link_entries(source: Path, target: Path, but: Collection[str]) -> None:
    target.mkdir()
    for path in source.glob("*"):
        if path.name not in but:
            (target / path.name).symlink_to(path)


def output_folders(host: Host) -> dict[str, Path]:
    return {name: Path(host.text(name)).expanduser().resolve() for name in OUTPUT_FOLDERS if host.text(name)}


def cover_with_copies(project: Path, inventory: Inventory, scratch: Path, notes: list[str]) -> None:
    """Mount a copy over the project and each cluster folder, so that every path and link to them leads to a copy."""
    folders = list(dict.fromkeys(host.folder for host in inventory.hosts))
    state = [folder / name for folder in folders for name in CLUSTER_STATE]
    adopted = [path for folder in folders for path in folder.glob(ADOPTED_IMAGE)]
    if adopted:
        notes.append("The copy lacks installer-image.yaml, with which site installs no machine.")
    outputs = {path for host in inventory.hosts for path in output_folders(host).values()}
    # A folder of snapshots may also be one that the project needs, such as the cluster's.
    outputs = {path for path in outputs if not any(each.is_relative_to(path) for each in (project, *folders))}
    left_out = {*state, *(path.resolve() for path in state), *inventory.bundles, *adopted, *outputs}
    roots = list(_outermost([project, *folders, *((folder / "gitops").resolve() for folder in folders)]))
    copies = [scratch / "project", *(scratch / f"folder-{number}" for number in range(1, len(roots)))]
    for root, copy in zip(roots, copies, strict=True):
        if scratch.is_relative_to(root):
            raise LabError(f"{root} is to be copied, so it cannot hold the rehearsal's own folder {scratch}")
        _copy(root, copy, left_out)
    for root, copy in zip(roots, copies, strict=True):
        kernel.bind(copy, root)


def _outermost(paths: Sequence[Path]) -> Iterator[Path]:
    for path in dict.fromkeys(paths):
        if path.is_dir() and not any(other in path.parents for other in paths):
            yield path


def _copy(source: Path, target: Path, left_out: Collection[Path]) -> None:
    """Git's folder is left out, with its hooks and remotes. What is large is mounted read-only instead of copied."""
    if source in left_out or source.name == ".git":
        return
    if source.is_symlink():
        target.symlink_to(source.readlink())
    elif source.is_dir():
        target.mkdir(source.stat().st_mode | 0o700)
        if source.name in ("node_modules", "ansible_collections") or not _is_plain_folder(source):
            kernel.bind(source, target)
            return
        for child in source.iterdir():
            _copy(child, target / child.name, left_out)
    elif source.is_file() and source.stat().st_size <= LARGEST_COPY and os.access(source, os.R_OK):
        shutil.copy2(source, target)
    elif source.is_file():
        target.touch()
        kernel.bind(source, target)


def _is_plain_folder(folder: Path) -> bool:
    return os.access(folder, os.R_OK | os.X_OK) and not (folder / "pyvenv.cfg").exists()


def publish_names(names: Mapping[str, str], scratch: Path) -> None:
    hosts, copy = Path("/etc/hosts"), scratch / "hosts"
    if names:
        copy.write_text("".join(f"{address} {name}\n" for name, address in names.items()) + hosts.read_text())
        kernel.bind(copy, hosts)
