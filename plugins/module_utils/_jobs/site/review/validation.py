"""Checking a checkout, and comparing it with another, for a pull request."""

from pathlib import Path

from ...._base.errors import Problem, Refusal, certain, name_some, refuse_if_any
from ...._clients.files import prepare_private, write_if_changed
from ...._cluster.context import Context, Result
from ...._inventory.hosts import unknown_variables
from ...._talos.bundle import Bundle
from .checkouts import counterpart, is_shared
from .comparison import Comparison, step_problems
from .keyless import Checked, check_all

ALWAYS_UNCHECKED = [
    "the bundle, for which a throw-away one stood in",
    "all that takes a machine or the cluster: disks, booted images, running versions, guards, Cilium's own objects",
]


def validate(context: Context) -> Result:
    bundles: dict[str, Bundle] = {}
    checked = check_all(context, bundles, {})
    for problem in unknown_variables(context.hosts, context.presets.schema):
        context.controller.warn(str(problem))
    folder = next((each.cluster.settings.compare for each in checked.values()), None)
    others = _check_other(context, folder, checked, bundles) if folder else None
    clusters, pages = {}, []
    refusals: list[Problem] = []
    for name, own in checked.items():
        comparison = None
        if folder and others is not None:
            comparison = _compare(context, folder, others.get(name), own)
            refusals += comparison.refusals
        unchecked = [*ALWAYS_UNCHECKED, *own.unchecked]
        verdict = f"The configs of {len(own.configs)} nodes are valid."
        listing = "\n- ".join(["Not checked:", *unchecked])
        lines = comparison.lines() if comparison else ()
        context.controller.say("\n".join([f"Cluster {name}. {verdict}", *lines, listing]))
        blocks = [f"## Cluster {name}", verdict, *(comparison.blocks() if comparison else ()), listing]
        pages.append(context.redactor.mask("\n\n".join(blocks) + "\n"))
        clusters[name] = {"unchecked": unchecked, **(comparison.as_result() if comparison else {})}
        # Making the folder would hide a wrong talos_cluster_dir from site.yml.
        if not context.check_mode and own.cluster.folder.root.is_dir():
            write_if_changed(prepare_private(own.cluster.folder.out) / "validate.md", pages[-1])
    # Last, so that the report of a change that fails is there to read.
    refuse_if_any(refusals)
    return {"clusters": clusters, "markdown": "\n".join(pages)}


def _compare(context: Context, folder: Path, old: Checked | None, new: Checked) -> Comparison:
    sources = _sources(context)
    shared = [f"the inventory {source}" for source in sources if is_shared(source, folder)]
    if old and old.root == new.root:
        if len(shared) == len(sources):
            cause = f"nothing can be compared, since {folder} would be read with this run's own inventory and patches"
            remedy = "Run the playbook from within your checkout, and name the same folder of the other one."
            raise Refusal(Problem("talos_compare", cause, remedy))
        shared.append(f"the patches in {new.root}")
    steps = list(step_problems(context.presets, old.cluster, new.cluster)) if old else []
    return Comparison(old, new, steps, shared)


def _sources(context: Context) -> list[str]:
    return list(context.variables.get("ansible_inventory_sources", ()))


def _check_other(
    context: Context, folder: Path, ours: dict[str, Checked], bundles: dict[str, Bundle]
) -> dict[str, Checked] | None:
    """A broken checkout must not fail the change that fixes it."""
    if not folder.is_dir():
        raise Refusal(Problem("talos_compare", f"{folder} is no folder", "Check the other revision out there."))
    copies = [counterpart(source, folder) for source in _sources(context)]
    if not any(copy.exists() for copy in copies):
        missing = name_some(list(map(str, copies)))
        for each in ours.values():
            each.unchecked.append(f"the difference from {folder}, since {missing} does not exist")
        return None
    kubernetes = {name: each.cluster.settings.kubernetes_version for name, each in ours.items()}
    try:
        with certain(context.elsewhere)(folder) as other:
            others = check_all(other, bundles, kubernetes)
    except Refusal as refusal:
        for each in ours.values():
            each.unchecked.append(f"the difference from {folder}, which is not valid itself: {refusal.problems[0]}")
        return None
    for name in others.keys() - ours.keys():
        context.controller.warn(f"Cluster {name} is only in {folder}. It runs on until the destroy playbook runs.")
    return others
