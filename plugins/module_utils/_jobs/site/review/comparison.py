"""What a checkout would change in a cluster that runs another. Nodes with the same change share an entry."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...._base.compatibility.charts import oldest_kubernetes
from ...._base.errors import Problem, collecting, merge_hosts, name_some
from ...._base.version_steps import kubernetes_step_problems, talos_pairing_problems, talos_step_problems
from ...._cluster.risks.consent import refusals
from ...._cluster.risks.judge import KUBERNETES, TALOS, VersionStep, release_risks
from ...._config import safety, subnets
from ...._config.changes import Change, FormerSecret, describe, sets_secret
from ...._config.compare import compare
from ...._config.impact import Impact
from ...._config.render import Rendered
from ...._contracts.presets import Presets
from ...._contracts.release import HelmRelease
from ...._inventory.cluster import Cluster, Node
from .keyless import Checked

HEADLINES = {
    Impact.REBOOT: "needs a reboot, by the upgrade playbook",
    Impact.RESTART: "restarts a component",
    Impact.LIVE: "changes live",
    Impact.INSTALL: "changes for its next install",
}


@dataclass(frozen=True)
class Entry:
    headline: str
    changes: tuple[Change, ...] = ()
    # What a running node would refuse.
    refusals: tuple[Problem, ...] = ()

    def diff_lines(self) -> Iterator[str]:
        return (line for change in self.changes for line in change.lines())


class Comparison:
    def __init__(self, old: Checked | None, new: Checked, steps: Sequence[Problem], shared: Sequence[str]) -> None:
        """`steps` are the version steps that would be refused, and `shared` the inputs that both checkouts read."""
        self.steps, self.shared = merge_hosts(steps), shared
        self.name, self.notes = new.cluster.name, list(_cluster_warnings(old, new))
        self.entries: dict[Entry, list[str]] = {}
        earlier = {node.name: (node, rendered) for node, rendered in (old.configs if old else {}).items()}
        for node, rendered in new.configs.items():
            entry = _entry(new, *earlier[node.name], node, rendered) if node.name in earlier else Entry("is new")
            if entry:
                self.entries.setdefault(entry, []).append(node.name)
        if gone := sorted(earlier.keys() - {node.name for node in new.cluster.nodes}):
            self.entries[Entry("leaves the inventory, and stays in the cluster until the remove playbook runs")] = gone

    @property
    def differs(self) -> bool:
        return bool(self.entries or self.notes)

    @property
    def refusals(self) -> list[Problem]:
        changes = (problem.on(*hosts) for entry, hosts in self.entries.items() for problem in entry.refusals)
        return [*self.steps, *changes]

    def as_result(self) -> dict[str, Any]:
        groups = [
            {
                "hosts": hosts,
                "summary": entry.headline,
                "refusals": list(map(str, entry.refusals)),
                "changes": [each.as_result() for each in entry.changes],
            }
            for entry, hosts in self.entries.items()
        ]
        return {"differs": self.differs, "notes": self.notes, "groups": groups}

    def _summary(self) -> Iterator[str]:
        yield from self.notes
        if self.shared:
            yield f"Not compared, because both checkouts read the same copy: {', '.join(self.shared)}."
        if not self.differs:
            yield "What was compared gives the same configs." if self.shared else "No config differs."

    def lines(self) -> Iterator[str]:
        yield from self._summary()
        yield from (f"REFUSED on a running cluster: {each}" for each in self.steps)
        for entry, hosts in self.entries.items():
            yield f"{name_some(hosts)}: {entry.headline}"
            yield from (f"    REFUSED on a running node: {each}" for each in entry.refusals)
            yield from (f"    {line}" for line in entry.diff_lines())

    def blocks(self) -> Iterator[str]:
        """Yield the report as blocks of Markdown."""
        yield from self._summary()
        yield from (f"**Refused on a running cluster:** {each}" for each in self.steps)
        for entry, hosts in self.entries.items():
            yield f"### {name_some(hosts)}: {entry.headline}"
            yield from (f"**Refused on a running node:** {each}" for each in entry.refusals)
            if entry.changes:
                yield "\n".join(["````diff", *entry.diff_lines(), "````"])


def _cluster_warnings(old: Checked | None, new: Checked) -> Iterator[str]:
    if old is None:
        yield "The cluster is new."
        return
    fields = [name for name, _ in new.cluster.settings if name.endswith(("_version", "_values"))]
    for name in (*fields, "config_contract", "cni", "kube_proxy_mode"):
        if (before := getattr(old.cluster.settings, name)) != (after := getattr(new.cluster.settings, name)):
            # Helm values may hold secrets.
            change = f"goes from {before or 'unset'} to {after or 'unset'}"
            yield f"talos_{name.removesuffix('_mode')} {'differs' if name.endswith('_values') else change}."
    for source in sorted(old.sealed.keys() | new.sealed.keys()):
        if old.sealed.get(source) != new.sealed.get(source):
            yield f"{source} differs, and is encrypted."


def _entry(new: Checked, was: Node, before: Rendered, node: Node, after: Rendered) -> Entry | None:
    # A secret that only the base has stays hidden too.
    differences = [
        FormerSecret(**vars(each)) if sets_secret(replace(each, after=each.before), before.patches) else each
        for each in compare(before.config, after.config)
    ]
    if not differences:
        return None
    changes = tuple(describe(each, after.patches, node.settings.version.series) for each in differences)
    headline = next(words for impact, words in HEADLINES.items() if any(each.impact is impact for each in changes))
    if was.settings.version != node.settings.version:
        headline = f"goes from Talos {was.settings.version} to {node.settings.version}, by the upgrade playbook"
    elif before.image.reference != after.image.reference:
        headline = "gets another image, by the upgrade playbook"
    names = (each.config.node_name(each.config.hostname or "") for each in (before, after))
    problems = safety.change_problems(differences, next(names), next(names), new.cluster.allows("rename"))
    use = subnets.Use(len(new.cluster.nodes))
    subnet_problems = safety.subnet_change_problems(before.config, after.config, differences, use)
    return Entry(headline, changes, (*problems, *subnet_problems))


def step_problems(presets: Presets, old: Cluster, new: Cluster) -> Iterator[Problem]:
    """Yield the version steps between the two inventories that a running cluster would refuse."""
    before, after = old.settings, new.settings
    yield from kubernetes_step_problems(before.kubernetes_version, after.kubernetes_version)
    if after.kubernetes_version < before.kubernetes_version:
        cause = f"Kubernetes is never downgraded, as from {before.kubernetes_version} to {after.kubernetes_version}"
        yield Problem("talos_kubernetes_version", cause, f"Set it to {before.kubernetes_version} or later.")
    if after.config_contract < before.config_contract:
        cause = f"a contract is never lowered, as from {before.config_contract} to {after.config_contract}"
        yield Problem("talos_config_contract", cause, f"Set it to {before.config_contract}.")
    step = VersionStep(KUBERNETES, before.kubernetes_version, after.kubernetes_version)
    yield from refusals(new, release_risks(step))
    yield from _talos_problems(old, new)
    yield from _network_problems(presets, old, new)
    yield from presets.upgrade_problems(old, new)


def _talos_problems(old: Cluster, new: Cluster) -> Iterator[Problem]:
    versions = {node.name: node.settings.version for node in old.nodes}
    for node in new.nodes:
        running, wanted = versions.get(node.name), node.settings.version
        if running and running != wanted:
            pairing = talos_pairing_problems(wanted, old.settings.kubernetes_version)
            yield from (problem.on(node.name) for problem in (*talos_step_problems(running, wanted), *pairing))
            yield from refusals(new, release_risks(VersionStep(TALOS, running, wanted, (node.name,))))


def _network_problems(presets: Presets, old: Cluster, new: Cluster) -> list[Problem]:
    before, after = old.settings, new.settings
    network = presets.network(after)
    if before.cni != after.cni:
        if before.cni == "unmanaged" and network.agent:
            # site.yml can take such a CNI over.
            return []
        cause = f"it goes from {before.cni} to {after.cni}, but it is fixed once the cluster runs"
        return [Problem("talos_cni", cause, f"Set it to {before.cni}.")]
    running = network.release(old, before.kube_proxy_mode, None)
    wanted = network.release(new, after.kube_proxy_mode, None)
    if not isinstance(running, HelmRelease) or not isinstance(wanted, HelmRelease):
        return []
    problems: list[Problem] = []
    if running.chart.version != wanted.chart.version:
        with collecting(problems):
            network.release(new, after.kube_proxy_mode, running.chart.version)
    if before.kubernetes_version.series != after.kubernetes_version.series and not new.allows("untested"):
        untested = network.support_problem(wanted.chart.version, after.kubernetes_version, if_unknown=True)
        oldest = oldest_kubernetes(network.name, wanted.chart.version) if untested else None
        if untested and not (oldest and after.kubernetes_version.series < oldest):
            problems.append(replace(untested, remedy=f"{untested.remedy} Or add -e talos_allow=untested."))
    return problems
