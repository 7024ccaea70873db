"""The Longhorn version to export. A manager exits as it starts if it is older than its data, or two minors newer."""

from collections.abc import Iterator

from ..._base.errors import Problem, refuse_if_any
from ..._base.versions import Version
from ..._base.yaml_text import dig
from ..._clients.kubernetes import DAEMON_SET, Kubernetes
from ..._cluster.chart_versions import default_version, kubernetes_problems, running_version, version_step_problems
from ..._inventory.cluster import Cluster
from ..._talos.machine_config import image_version
from .api import kind
from .variables import LonghornVariables

DEFAULT_VERSION = Version(1, 12, 1)
VARIABLE = "talos_longhorn_version"


def chart_version(cluster: Cluster, kubernetes: Kubernetes | None, namespace: str) -> Version:
    settings = LonghornVariables.of(cluster.settings)
    manager = kubernetes.get(DAEMON_SET, "longhorn-manager", namespace) if kubernetes else None
    # Its data outlives its managers.
    stored = data_version(kubernetes, namespace) if manager is None else None
    chart = settings.longhorn_version or default_version(VARIABLE, manager, stored or DEFAULT_VERSION)
    own_tag = dig(settings.longhorn_values, "image", "longhorn", "manager", "tag")
    wanted, running = image_version(f":{own_tag}") or chart, running_version(manager)
    if wanted != running:
        # Managers that refuse an upgrade leave the data's version as it was, so the way back to it stays open.
        current = stored or data_version(kubernetes, namespace) or running
        too_old = kubernetes_problems("Longhorn", VARIABLE, wanted, cluster, kubernetes)
        refuse_if_any([*step_problems(current, wanted), *too_old])
    return chart


def step_problems(running: Version | None, wanted: Version) -> Iterator[Problem]:
    if running and wanted < running:
        cause = f"the cluster runs Longhorn {running.bare}, which cannot be downgraded to {wanted.bare}"
        yield Problem(VARIABLE, cause, f"Set it to {running.bare} or later.")
    else:
        yield from version_step_problems("Longhorn", VARIABLE, running, wanted, may_go_back=True)


def data_version(kubernetes: Kubernetes | None, namespace: str) -> Version | None:
    setting = kubernetes.get(kind("settings"), "current-longhorn-version", namespace) if kubernetes else None
    return image_version(f":{dig(setting, 'value')}")
