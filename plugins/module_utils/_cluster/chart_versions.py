"""Which version of a chart a cluster gets, and which steps from the running one are refused."""

import re
from collections.abc import Iterator

from .._base.compatibility.charts import REQUIRED_BEFORE, oldest_kubernetes
from .._base.errors import Problem, Refusal
from .._base.version_steps import FOLLOW_THE_ROUTE, SkippedVersion
from .._base.versions import Version
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import Kubernetes
from .._inventory.cluster import Cluster
from .._talos.machine_config import image_version

# Helm writes the plus sign before build metadata, which Flux may add, as an underscore.
CHART_LABEL = re.compile(r".+?-v?(\d+\.\d+\.\d+(?:-[0-9a-z.-]+)?)(?:_.*)?")


def default_version(variable: str, workload: Document | None, for_new_cluster: Version) -> Version:
    """Return the version of the chart that has installed this workload, if there is one."""
    if workload is None:
        return for_new_cluster
    if version := _chart_version(workload) or running_version(workload):
        return version
    cause = f"it is not set, and neither the labels nor the image of {workload['metadata']['name']} show a version"
    raise Refusal(Problem(variable, cause, "Set it to the version that runs."))


def running_version(workload: Document | None) -> Version | None:
    """The image decides, since Helm values can set it apart from the chart."""
    containers = dig(workload, "spec", "template", "spec", "containers")
    if not containers:
        return None
    return image_version(containers[0]["image"]) or _chart_version(workload)


def _chart_version(workload: Document | None) -> Version | None:
    match = CHART_LABEL.fullmatch(dig(workload, "metadata", "labels", "helm.sh/chart", default=""))
    return Version.parse(match[1]) if match else None


def version_step_problems(
    system: str, variable: str, running: Version | None, wanted: Version, *, may_go_back: bool
) -> Iterator[Problem]:
    """Refuse a skipped minor version, and a downgrade without consent."""
    if running is None:
        return
    cause = f"the cluster runs {system} {running.bare} and the inventory says {wanted.bare}"
    if abs(steps := wanted.minor - running.minor) > 1 or wanted.major != running.major:
        between = f"{running.major}.{running.minor + (1 if steps > 0 else -1)}"
        remedy = f"{system} moves one minor version at a time: go to {between} first."
        if wanted > running and wanted.major == running.major:
            yield SkippedVersion(variable, cause, f"{remedy} {FOLLOW_THE_ROUTE}")
        else:
            yield Problem(variable, cause, remedy)
    elif wanted < running and not may_go_back:
        yield Problem(variable, cause, f"Set it to {running.bare}, or add -e talos_allow=downgrade to go back.")
    elif (needed := REQUIRED_BEFORE.get((system, wanted.series))) and running < needed:
        cause = f"the cluster runs {system} {running.bare}, which Helm cannot upgrade to {wanted.bare}"
        remedy = f"Go to {needed.bare} or a later {needed.major}.{needed.minor} first. {FOLLOW_THE_ROUTE}"
        yield SkippedVersion(variable, cause, remedy)


def kubernetes_problems(
    system: str, variable: str, wanted: Version, cluster: Cluster, kubernetes: Kubernetes | None
) -> Iterator[Problem]:
    """A running cluster's own version counts, since the inventory's may be an upgrade that is still to come."""
    oldest, version = oldest_kubernetes(system, wanted), cluster.settings.kubernetes_version
    if oldest is None:
        return
    if kubernetes:
        version = Version.parse(kubernetes.request("GET", "/version")["gitVersion"])
    elif cluster.folder.gitops.is_dir():
        # The cluster may run this version already, and could not go back. A run that reaches the API judges it.
        return
    if version.series < oldest:
        cause = f"{system} {wanted.bare} needs Kubernetes {oldest} or later, and the cluster has {version}"
        yield Problem(variable, cause, f"Set it to an older {system} until Kubernetes is upgraded.")
