"""The charts that a cluster runs and that must keep step with Kubernetes, and who moves each."""

from ..._base.versions import Version
from ..._base.workloads import is_ready
from ..._base.yaml_text import dig
from ..._clients.kubernetes import DAEMON_SET, POD
from ..._contracts.release import HelmRelease, InstalledChart
from ..._talos.machine_config import image_version
from ..readiness import live_agent
from ..releases import other_owner
from ..session import Session
from .inputs import ChartComponent

GIT = "Git"


def installed_charts(session: Session) -> list[InstalledChart]:
    """Return the CNI's first. Each counts whoever has installed it, and in whichever namespace."""
    cluster, kubernetes = session.cluster, session.kubernetes
    found = []
    for network in session.presets.networks.values():
        if network.agent:
            anywhere = kubernetes.find(DAEMON_SET, labels=network.agent.pods)
            agents = anywhere[0] if anywhere else live_agent(kubernetes, network.agent)
            found.append(network.installed(cluster, agents) if agents else None)
    found += (storage.installed(cluster, kubernetes) for storage in session.presets.storages.values())
    return [each for each in found if each]


def chart_component(session: Session, installed: InstalledChart) -> ChartComponent:
    chart = installed.chart
    is_cni = any(network.name == installed.system for network in session.presets.networks.values())
    # A route never goes back, so it leaves such a chart to site.yml.
    wanted = installed.wanted if installed.wanted and installed.wanted >= chart.version else None
    oldest = _oldest_part(session, installed) if wanted else chart.version
    is_due = wanted is not None and oldest < wanted
    return ChartComponent(
        installed.system,
        f"{chart.variables}_version",
        oldest=oldest,
        newest=chart.version,
        wanted=wanted,
        is_cni=is_cni,
        problems_with=installed.problems_with,
        owner=_owner(session, installed, is_cni=is_cni) if is_due else None,
        release=chart.name,
    )


def _oldest_part(session: Session, installed: InstalledChart) -> Version:
    """Pods of an older version show an unfinished rollout. Those on nodes that are off are not Ready."""
    workload = installed.workload
    labels = ",".join(map("=".join, dig(workload, "spec", "selector", "matchLabels", default={}).items()))
    pods = session.kubernetes.find(POD, workload["metadata"]["namespace"], labels=labels) if labels else []
    versions = (image_version(pod["spec"]["containers"][0]["image"]) for pod in pods if is_ready(pod))
    return min([installed.chart.version, *filter(None, [*versions, installed.upgraded_to])])


def _owner(session: Session, installed: InstalledChart, *, is_cni: bool) -> str | None:
    """The collection changes only the CNI by itself. It exports the other charts."""
    gitops, workload, chart = session.gitops, installed.workload, installed.chart
    if not gitops.owns(workload):
        return other_owner(gitops, workload) or (None if is_cni else GIT)
    if not is_cni:
        return GIT
    release = HelmRelease(chart, chart.name, workload["metadata"]["namespace"], {})
    return GIT if gitops.gitops_release(release, workload).is_external else None
