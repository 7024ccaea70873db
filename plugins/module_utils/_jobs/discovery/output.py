"""Where a draft goes, and which files come with it."""

from os.path import lexists
from pathlib import Path

from ..._base.errors import Problem, TalosError
from ..._base.text import text_if_readable
from ..._clients.files import PUBLIC, write_if_changed
from ..._cluster.context import Context, Result
from ..._cluster.project import skeleton
from ..._cluster.project.folder import ProjectFolder
from ..._cluster.project.skeleton import STATIC_TEMPLATE
from ..._inventory.cluster import ClusterFolder

DRAFT_FILE = "discovered.yml"


def has_static_template(context: Context, folder: ClusterFolder) -> bool:
    """Return whether the cluster has the template or gets it. One with keys or patches has settled its network."""
    if lexists(_template_in(folder)):
        return True
    is_settled = folder.secrets_files or lexists(folder.group_patches) or lexists(folder.host_patches)
    return not is_settled and not context.controller.under_awx


def keep_draft(
    context: Context, project: ProjectFolder, folder: ClusterFolder, text: str, named: Path | None
) -> Result:
    """`named` is the file that the user has asked for, if any."""
    as_inventory = skeleton.with_checksum(text)
    may_be_inventory = not named and not context.controller.under_awx and not project.has_other_inventory
    is_replaceable = project.has_unedited_inventory and not project.has_draft_of_other_cluster(folder)
    replaces = may_be_inventory and is_replaceable and not folder.secrets_files
    creates = may_be_inventory and not lexists(project.inventory) and not folder.secrets_files
    draft_file = named or project.root / DRAFT_FILE
    path = project.inventory if replaces or creates else draft_file

    files = {} if replaces else {draft_file: text}
    if creates:
        files[project.inventory] = as_inventory
    if path.parent == project.root:
        # With an inventory.yml of the user's, that stays the project's inventory.
        files |= project.missing_files(project.inventory if lexists(project.inventory) else path)
    is_kept = path == draft_file and lexists(path) and not _holds(path, text)
    if not is_kept and has_static_template(context, folder):
        files[_template_in(folder)] = skeleton.text_of(STATIC_TEMPLATE)
    check = project.site_command(path, "--check")

    if not context.check_mode and not is_kept:
        _make(folder.root)
    written = project.add(files)
    if replaces and not _holds(path, as_inventory):
        project.warn_of_dropped_hosts(as_inventory)
        write_if_changed(path, as_inventory, PUBLIC, check_mode=context.check_mode)
        written.insert(0, path)
    project.report(written)
    if is_kept:
        cause, remedy = "it exists, and is kept", "Move it away, or add -e talos_draft_file=FILE."
        context.controller.warn(str(Problem(str(path), cause, remedy)))
    elif path in written and not context.check_mode:
        context.controller.say(_next_step(context, project, path, check))
    shown = project.inventory if replaces else draft_file
    return {"changed": bool(written), "path": str(shown), "files": list(map(str, written))}


def _next_step(context: Context, project: ProjectFolder, path: Path, check: str) -> str:
    if context.controller.under_awx:
        return "The job's artifacts have the draft."
    name = project.name_of(path)
    has_edited_inventory = lexists(project.inventory) and not project.has_unedited_inventory
    if path != project.inventory and (has_edited_inventory or project.has_other_inventory):
        return f"Your inventory is unchanged. Copy the new hosts from {name} into it, and give each its role."
    return f"Next, give each host its role in {name}, and see the plan with {check}."


def _template_in(folder: ClusterFolder) -> Path:
    return folder.group_patches / "all" / STATIC_TEMPLATE


def _holds(path: Path, text: str) -> bool:
    return text_if_readable(path) == text


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TalosError(f"{folder} cannot be made: {error.strerror}") from None
