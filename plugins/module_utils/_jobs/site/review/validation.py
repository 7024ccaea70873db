"""Checking a checkout, and comparing it with another, for a pull request."""

from functools import partial
from pathlib import Path

from ...._base.errors import Problem, Refusal, certain, name_some, refuse_if_any
from ...._base.version_steps import SkippedVersion
from ...._clients.files import prepare_private, write_if_changed
from ...._cluster.context import Context, Result
from ...._cluster.each_cluster import Outcomes, each_cluster
from ...._cluster.risks.consent import warnings
from ...._cluster.risks.judge import KUBERNETES, TALOS, VersionStep, release_risks
from ...._inventory.cluster import Cluster
from ...._talos.bundle import Bundle
from .checkouts import counterpart, is_shared
from .comparison import Comparison, step_problems
from .keyless import Checked, check, load_without_secrets

ALWAYS_UNCHECKED = [
    "the bundle, for which a throw-away one stood in",
    "all that takes a machine or the cluster: disks, booted images, running versions, guards, Cilium's own objects",
]


def validate(context: Context) -> Result:
    context.warn_of_unknown_variables()
    bundles: dict[str, Bundle] = {}
    outcomes = each_cluster(context, partial(load_without_secrets, context), lambda each: check(context, each, bundles))
    checked = dict(outcomes.results)
    folder = next((each.cluster.settings.compare for each in checked.values()), None)
    others = _check_other(context, folder, outcomes, bundles) if folder else None
    clusters, pages = {}, []
    for name, own in checked.items():
        with outcomes.isolating(context, name):
            comparison = None
            if folder and others and name not in others.failures:
                comparison = _compare(context, folder, others.results.get(name), own)
            _warn_of_releases(context, own.cluster)
            unchecked = [*ALWAYS_UNCHECKED, *own.unchecked]
            clusters[name] = {"unchecked": unchecked, **(comparison.as_result() if comparison else {})}
            pages.append(_report(context, own, comparison, unchecked))
            # Last, so that the report of a change that fails is there to read.
            refuse_if_any(comparison.refusals if comparison else ())
    return outcomes.finish({"clusters": clusters, "markdown": "\n".join(pages)})


def _warn_of_releases(context: Context, cluster: Cluster) -> None:
    """These are warnings, since the cluster may run such a release already."""
    wanted = cluster.settings.kubernetes_version
    steps = [VersionStep(TALOS, node.settings.version, node.settings.version, (node.name,)) for node in cluster.nodes]
    steps.append(VersionStep(KUBERNETES, wanted, wanted))
    for problem in warnings(cluster, (each for step in steps for each in release_risks(step))):
        context.controller.warn(str(problem))


def _report(context: Context, own: Checked, comparison: Comparison | None, unchecked: list[str]) -> str:
    """Print and write the report on one cluster, and return its Markdown."""
    name, verdict = own.cluster.name, f"The configs of {len(own.configs)} nodes are valid."
    listing = "\n- ".join(["Not checked:", *unchecked])
    lines = comparison.lines() if comparison else ()
    context.controller.say("\n".join([f"Cluster {name}. {verdict}", *lines, listing]))
    blocks = [f"## Cluster {name}", verdict, *(comparison.blocks() if comparison else ()), listing]
    page: str = context.redactor.mask("\n\n".join(blocks) + "\n")
    # Making the folder would hide a wrong talos_cluster_dir from site.yml.
    if not context.check_mode and own.cluster.folder.root.is_dir():
        write_if_changed(prepare_private(own.cluster.folder.out) / "validate.md", page)
    return page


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
    if new.cluster.allows("multi_step"):
        steps = [problem for problem in steps if not isinstance(problem, SkippedVersion)]
    return Comparison(old, new, steps, shared)


def _sources(context: Context) -> list[str]:
    return list(context.variables.get("ansible_inventory_sources", ()))


def _check_other(
    context: Context, folder: Path, outcomes: Outcomes[Checked], bundles: dict[str, Bundle]
) -> Outcomes[Checked] | None:
    """A broken checkout must not fail the change that fixes it."""
    if not folder.is_dir():
        raise Refusal(Problem("talos_compare", f"{folder} is no folder", "Check the other revision out there."))
    ours = outcomes.results
    copies = [counterpart(source, folder) for source in _sources(context)]
    if not any(copy.exists() for copy in copies):
        missing = name_some(list(map(str, copies)))
        for each in ours.values():
            each.unchecked.append(f"the difference from {folder}, since {missing} does not exist")
        return None

    def check_base(cluster: Cluster) -> Checked:
        own = ours.get(cluster.name)
        return check(other, cluster, bundles, own.cluster.settings.kubernetes_version if own else None)

    try:
        with certain(context.elsewhere)(folder) as other:
            others = each_cluster(other, partial(load_without_secrets, other), check_base)
    except Refusal as refusal:
        others = Outcomes(failures={"": refusal})
    for name, each in ours.items():
        # Hosts without a cluster name may be this cluster's.
        if name not in others.results and (error := others.failures.get(name) or others.failures.get("")):
            others.failures[name] = error
            cause = error.problems[0] if isinstance(error, Refusal) else error
            each.unchecked.append(f"the difference from {folder}, which is not valid itself: {cause}")
    for name in others.results.keys() - ours.keys() - outcomes.failures.keys():
        context.controller.warn(f"Cluster {name} is only in {folder}. It runs on until the destroy playbook runs.")
    return others
