"""Checking a checkout, and comparing it with another, for a pull request."""

from pathlib import Path

from ...._base.errors import Problem, Refusal, certain
from ...._clients.files import prepare_out, write_if_changed
from ...._cluster.context import Context, Result
from ...._inventory.hosts import unknown_variables
from ...._talos.bundle import Bundle
from .comparison import Comparison
from .keyless import Checked, check_all

ALWAYS_UNCHECKED = [
    "the bundle, for which a throw-away one stood in",
    "all that takes a machine or the cluster: disks, booted images, upgrade paths, guards, Cilium's own objects",
]


def validate(context: Context) -> Result:
    bundles: dict[str, Bundle] = {}
    checked = check_all(context, bundles, {})
    for problem in unknown_variables(context.hosts):
        context.controller.warn(str(problem))
    folder = next((each.cluster.settings.compare for each in checked.values()), None)
    others = _check_other(context, folder, checked, bundles) if folder else None
    clusters, pages = {}, []
    for name, own in checked.items():
        comparison = None if others is None else Comparison(others.get(name), own)
        unchecked = [*ALWAYS_UNCHECKED, *own.unchecked]
        verdict = f"The configs of {len(own.configs)} nodes are valid."
        listing = "\n- ".join(["Not checked:", *unchecked])
        context.controller.say(
            "\n".join([f"Cluster {name}. {verdict}", *(comparison.lines() if comparison else ()), listing])
        )
        blocks = [f"## Cluster {name}", verdict, *(comparison.blocks() if comparison else ()), listing]
        pages.append(context.redactor.mask("\n\n".join(blocks) + "\n"))
        clusters[name] = {"unchecked": unchecked, **(comparison.as_result() if comparison else {})}
        # Making the folder would hide a wrong talos_cluster_dir from site.yml.
        if not context.check_mode and own.cluster.folder.root.is_dir():
            write_if_changed(prepare_out(own.cluster.folder) / "validate.md", pages[-1])
    return {"clusters": clusters, "markdown": "\n".join(pages)}


def _check_other(
    context: Context, folder: Path, ours: dict[str, Checked], bundles: dict[str, Bundle]
) -> dict[str, Checked] | None:
    """One that is broken must not fail the change that mends it."""
    if not folder.is_dir():
        raise Refusal(Problem("talos_compare", f"{folder} is no folder", "Check the other revision out there."))
    kubernetes = {name: each.cluster.settings.kubernetes_version for name, each in ours.items()}
    try:
        with certain(context.elsewhere)(folder) as other:
            others = check_all(other, bundles, kubernetes)
    except Refusal as refusal:
        for each in ours.values():
            each.unchecked.append(f"the difference from {folder}, which is not valid itself: {refusal.problems[0]}")
        return None
    for name in others.keys() - ours.keys():
        context.controller.warn(f"Cluster {name} is only in {folder}. It runs on until destroy.yml.")
    for name in ours.keys() & others.keys():
        if ours[name].cluster.folder.root.resolve() == others[name].cluster.folder.root.resolve():
            ours[name].unchecked.append("how patch files differ, since both checkouts name one talos_cluster_dir")
    return others
