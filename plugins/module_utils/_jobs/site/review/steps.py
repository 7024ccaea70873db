"""The steps from one checkout to another that a running cluster would refuse, as far as the inventories show them."""

from collections.abc import Iterator
from dataclasses import replace

from ...._base.errors import Problem, collecting
from ...._base.versions import kubernetes_step_problems, talos_pairing_problems, talos_step_problems
from ...._contracts.presets import Presets
from ...._contracts.release import HelmRelease
from ...._inventory.cluster import Cluster


def step_problems(presets: Presets, old: Cluster, new: Cluster) -> Iterator[Problem]:
    before, after = old.settings, new.settings
    yield from kubernetes_step_problems(before.kubernetes_version, after.kubernetes_version)
    if after.kubernetes_version < before.kubernetes_version:
        cause = f"Kubernetes is never downgraded, as from {before.kubernetes_version} to {after.kubernetes_version}"
        yield Problem("talos_kubernetes_version", cause, f"Set it to {before.kubernetes_version} or later.")
    if after.config_contract < before.config_contract:
        cause = f"a contract is never lowered, as from {before.config_contract} to {after.config_contract}"
        yield Problem("talos_config_contract", cause, f"Set it to {before.config_contract}.")
    yield from _talos_problems(old, new)
    yield from _network_problems(presets, old, new)


def _talos_problems(old: Cluster, new: Cluster) -> Iterator[Problem]:
    versions = {node.name: node.settings.version for node in old.nodes}
    for node in new.nodes:
        running, wanted = versions.get(node.name), node.settings.version
        if running and running != wanted:
            pairing = talos_pairing_problems(wanted, old.settings.kubernetes_version)
            yield from (problem.on(node.name) for problem in (*talos_step_problems(running, wanted), *pairing))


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
        if untested:
            problems.append(replace(untested, remedy=f"{untested.remedy} Or add untested to talos_allow."))
    return problems
