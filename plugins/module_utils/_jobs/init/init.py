"""A new project in the working directory."""

from os.path import lexists
from pathlib import Path
from typing import Annotated

from ..._base.commands import command
from ..._base.errors import Problem, Refusal
from ..._cluster.context import Context, Result
from ..._cluster.project import skeleton
from ..._cluster.project.folder import ProjectFolder
from ..._inventory.settings import parse_variables, variable_names
from ..._inventory.variables.fields import PLAIN_NAME, FilePath, InventoryName, Variables

SCENARIO = "molecule/default"


class Request(Variables):
    cluster_name: Annotated[InventoryName, PLAIN_NAME] | None = None
    cluster_dir: FilePath | None = None


def init(context: Context) -> Result:
    if context.controller.under_awx:
        cause = "its folder vanishes with it, and the project would too"
        raise Refusal(Problem("this AWX job", cause, f"Run {command('init', cluster_name='NAME')}."))
    request = parse_variables(Request, {name: context.variables.get(name) for name in variable_names(Request)})
    if not request.cluster_name:
        raise Refusal(Problem("talos_cluster_name", "it is required and not set", "Add -e talos_cluster_name=prod."))
    project = ProjectFolder(context, is_new=True)
    cluster_dir = request.cluster_dir or project.root / "clusters" / request.cluster_name
    files = project.missing_files(project.inventory) | _scenario(project.root)
    if not project.has_other_inventory:
        stated = {"talos_cluster_name": request.cluster_name}
        if request.cluster_dir:
            stated["talos_cluster_dir"] = project.name_of(cluster_dir)
        files[project.inventory] = skeleton.commented_inventory(stated)
    if not cluster_dir.is_dir():
        # Git keeps no empty folder, and every playbook needs this one.
        files[cluster_dir / ".gitkeep"] = ""
    written = project.add(files)
    project.report(written)
    if project.inventory in written and not context.check_mode:
        discover = command("discover", addresses="SUBNET")
        context.controller.say(f"Next, boot the machines from a Talos ISO, and run {discover}.")
    return {"changed": bool(written), "files": list(map(str, written)), "cluster_dir": str(cluster_dir)}


def _scenario(root: Path) -> dict[Path, str]:
    """Add nothing to a scenario of the user's. molecule.yml comes last, so that a killed run can be repeated."""
    if lexists(root / SCENARIO / "molecule.yml"):
        return {}
    names = ("rehearsal.sh", "converge.yml", "molecule.yml")
    return {root / SCENARIO / name: skeleton.text_of(f"scenario/{name}") for name in names}
