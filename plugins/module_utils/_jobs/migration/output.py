"""Writing a draft: all of it or nothing, and over nothing."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..._base import yaml_text
from ..._base.errors import Problem, Refusal, TalosError, merge_hosts, refuse_if_any
from ..._base.text import text_if_readable
from ..._clients.files import PRIVATE, PUBLIC, stop_ignoring, write_if_changed, write_new, write_secret
from ..._cluster.context import Context, Result
from ..._cluster.project.folder import INVENTORY_FILE, ProjectFolder
from ..._cluster.project.skeleton import STATIC_TEMPLATE, text_of
from ..._config.secret_values import named_values
from ..._config.user_files import UserFile, UserFiles
from ..._inventory.cluster import ClusterFolder
from .drafts.draft import Draft
from .drafts.sources import SEALED, Sources
from .drafts.texts import holds_credentials, is_sensitive
from .request import Request

MOVE_IT = "Move it away, or run this in an empty directory."


@dataclass(frozen=True)
class File:
    text: str = field(repr=False)
    is_private: bool = False


def open_sources(context: Context) -> Sources:
    return Sources(UserFiles(context.controller, context.redactor))


def write_draft(context: Context, request: Request, draft: Draft, sources: Sources) -> Result:
    name = draft.variables["talos_cluster_name"]
    project = ProjectFolder(context)
    inventory = project.inventory
    folder = ClusterFolder(request.cluster_dir or project.root / "clusters" / name)
    if origin := sources.origin_of("", [draft.variables, *(host.variables for host in draft.hosts)]):
        cause = f"it holds values from {origin.name}, and cannot be encrypted with SOPS"
        draft.leftovers.append(Problem(INVENTORY_FILE, cause, "Encrypt it with Ansible Vault before you commit it."))
        draft.confidential |= sources.secrets.keys()
    leftovers: list[str] = context.redactor.mask([str(problem) for problem in merge_hosts(draft.leftovers)])
    # The inventory comes last, so that a run which is killed leaves none that lacks its patches.
    files = {**_cluster_files(request, draft, folder, sources), inventory: _inventory_file(draft, leftovers)}
    for path, file in files.items():
        if not path.name.endswith(SEALED) and _reveals_secret(file.text, sources, context):
            files[path] = replace(file, is_private=True)
    replaced = inventory if project.has_unedited_inventory else None
    refuse_if_any(_blockers(sources, {path: file for path, file in files.items() if path != replaced}, folder))
    missing = {path: file for path, file in files.items() if path == replaced or not path.exists()}
    project_files, check = project.missing_files(inventory), project.site_command(inventory, "--check")

    def content(path: Path, file: File) -> bytes:
        if path.name.endswith(SEALED):
            return sources.seal(file.text, path).encode()
        is_encrypted = request.encrypt_secrets is True and file.is_private and path != inventory
        return context.controller.encrypt(file.text.encode()) if is_encrypted else file.text.encode()

    contents = {path: (content(path, file), PRIVATE if file.is_private else PUBLIC) for path, file in missing.items()}
    if replaced:
        project.warn_of_dropped_hosts(files[inventory].text)
    if not context.check_mode:
        _write_all(contents, folder.root, replaced)
    added = project.add(project_files)

    private = [str(path) for path, file in files.items() if file.is_private]
    for private_path in private:
        context.controller.warn(
            f"{private_path} holds credentials, and has mode 0600. Git ignores it unless it is encrypted, "
            "and every checkout needs a copy."
        )
    for line in leftovers:
        context.controller.warn(line)
    outcome = f"Left to you: {len(leftovers)}, listed in {INVENTORY_FILE}" if leftovers else "Nothing was left out"
    verb = "would write" if context.check_mode else "wrote"
    context.controller.say(f"[{name}] {verb} {len(missing)} files for {len(draft.hosts)} hosts. {outcome}.")
    project.report(added)
    if missing and not context.check_mode:
        context.controller.say(f"Next, compare the inventory with the machines: {check}.")
    return {
        "changed": bool(missing or added),
        "inventory": str(inventory),
        "cluster_dir": str(folder.root),
        "files": list(map(str, files)),
        "private_files": private,
        "leftovers": leftovers,
    }


def _reveals_secret(text: str, sources: Sources, context: Context) -> bool:
    """Values from SOPS files are followed by `sources`, which has their new files encrypted."""

    def is_input(source: str) -> bool:
        return source in sources.vaulted or source in context.presets.schema.names

    redactor = context.redactor
    values = [text, *(value for _, value in named_values(text))]
    return any(redactor.source_of(value, is_input) for value in values) or redactor.has_generated_secret(text)


def _cluster_files(request: Request, draft: Draft, folder: ClusterFolder, sources: Sources) -> dict[Path, File]:
    files, uses_sops = {}, request.encrypt_secrets == "sops"
    if draft.bundle:
        is_sealed = uses_sops or draft.bundle in sources.secrets
        files[folder.sops_secrets if is_sealed else folder.secrets] = File(draft.bundle, is_private=not is_sealed)
    for path, text in draft.patches.items():
        is_private = not path.endswith((".j2", SEALED)) and holds_credentials(text, draft.confidential)
        if is_private and uses_sops:
            files[folder.root / (path.removesuffix(".yaml") + SEALED)] = File(text)
        else:
            files[folder.root / path] = File(text, is_private)
    return files


def _inventory_file(draft: Draft, leftovers: Sequence[str]) -> File:
    text = draft.inventory(["Left to you:", *(f"- {line}" for line in leftovers)] if leftovers else [])
    values = [draft.variables, *(dict(host.variables) for host in draft.hosts)]
    return File(text, is_private=is_sensitive(values, draft.confidential))


def _blockers(sources: Sources, files: Mapping[Path, File], folder: ClusterFolder) -> Iterator[Problem]:
    """Yield the files in the way. One that already has the right content is not, so a killed run can be repeated."""
    for path, file in files.items():
        is_taken = path.exists() or path.is_symlink()
        if is_taken and not (path.is_file() and _holds(sources.files.read(path), file.text)):
            yield Problem(str(path), "it exists, and nothing is overwritten", MOVE_IT)
    for root in (folder.group_patches, folder.host_patches):
        for path in sorted(root.rglob("*")):
            if path not in files and not path.is_dir() and not path.name.startswith(".") and not _is_idle(path):
                yield Problem(str(path), "it would be applied together with the new patches", MOVE_IT)


def _is_idle(patch: Path) -> bool:
    """The template of discover renders nothing without `static_addresses`, which no import sets."""
    return patch.name == STATIC_TEMPLATE and text_if_readable(patch) == text_of(STATIC_TEMPLATE)


def _holds(file: UserFile, text: str) -> bool:
    """Compare a SOPS file by its data, since sops has a layout of its own."""
    return yaml_text.load_all(file.text) == yaml_text.load_all(text) if file.ciphertext else file.text == text


def _write_all(contents: Mapping[Path, tuple[bytes, int]], root: Path, replaced: Path | None) -> None:
    """`replaced` is the last file, so nothing can fail once its old content is gone."""
    folders = {root, *root.parents, *(folder for path in contents for folder in path.parents)}
    new_folders = sorted(folder for folder in folders if not folder.exists())
    written: list[Path] = []
    try:
        for folder in new_folders:
            _make(folder)
        for path, (content, mode) in contents.items():
            if mode == PRIVATE:
                is_new = write_secret(path, content, overwrite=path == replaced)
            else:
                is_new = (write_if_changed if path == replaced else write_new)(path, content, mode)
            if not is_new:
                raise Refusal(Problem(str(path), "something else has just created it", MOVE_IT))
            written.append(path)
    except BaseException:
        for path in written:
            path.unlink(missing_ok=True)
        for path in contents:
            with suppress(TalosError):
                if not path.exists():
                    stop_ignoring(path)
        for folder in reversed(new_folders):
            with suppress(OSError):
                folder.rmdir()
        raise


def _make(folder: Path) -> None:
    try:
        folder.mkdir()
    except OSError as error:
        raise Refusal(Problem(str(folder), f"it cannot be created: {error.strerror}")) from None
