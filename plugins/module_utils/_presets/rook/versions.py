"""The versions of Rook and Ceph to export. A new chart never moves Ceph by itself."""

import re
from collections.abc import Iterator

from ..._base.compatibility.charts import OLDEST_CEPH
from ..._base.errors import Problem, refuse_if_any
from ..._base.versions import Minor, Version
from ..._base.yaml_text import Document, dig, merged, nest
from ..._clients.kubernetes import DEPLOYMENT, Kind, Kubernetes
from ..._cluster.chart_versions import default_version, kubernetes_problems, running_version, version_step_problems
from ..._inventory.cluster import Cluster
from ..._talos.machine_config import image_version
from .observed import API_VERSION
from .variables import RookVariables

VARIABLE = "talos_rook_version"
DEFAULT_VERSION = Version(1, 20, 6)
# That chart's own image. The first export names it, so that the export stays the same once Ceph runs.
DEFAULT_CEPH_IMAGE = "quay.io/ceph/ceph:v20.2.4"
# From here on the chart takes the image from `cephImage`, and before that from the CephCluster's own field.
CEPH_IMAGE_VALUES = Minor(1, 19)
SPEC_IMAGE = ("cephClusterSpec", "cephVersion", "image")
# The chart joins the two parts with a colon, so a digest may be part of either.
REPOSITORY_AND_TAG = re.compile(r"((?:.*/)?[^:]+):(.+)")


def chart_version(cluster: Cluster, kubernetes: Kubernetes | None, namespace: str) -> Version:
    settings = RookVariables.of(cluster.settings)
    operator = kubernetes.get(DEPLOYMENT, "rook-ceph-operator", namespace) if kubernetes else None
    running = running_version(operator) or _last_operator_version(kubernetes, namespace)
    chart = settings.rook_version or default_version(VARIABLE, operator, running or DEFAULT_VERSION)
    wanted = image_version(f":{dig(settings.rook_values, 'image', 'tag')}") or chart
    if wanted != running:
        problems = list(step_problems(running, wanted, may_go_back=cluster.allows("downgrade")))
        problems += kubernetes_problems("Rook", VARIABLE, wanted, cluster, kubernetes)
        refuse_if_any(problems)
    return chart


def _last_operator_version(kubernetes: Kubernetes | None, namespace: str) -> Version | None:
    """Ceph outlives its operator, which labels each daemon's Deployment with its own version."""
    manager = kubernetes.get(DEPLOYMENT, "rook-ceph-mgr-a", namespace) if kubernetes else None
    return _deployed_by(manager)


def oldest_daemon(kubernetes: Kubernetes, namespace: str) -> Version | None:
    """A new operator updates Ceph's daemons one by one, and its upgrade has ended once all have its version."""
    daemons = kubernetes.find(DEPLOYMENT, namespace, labels="app in (rook-ceph-mon, rook-ceph-mgr, rook-ceph-osd)")
    return min(filter(None, map(_deployed_by, daemons)), default=None)


def _deployed_by(daemon: Document | None) -> Version | None:
    return image_version(f":{dig(daemon, 'metadata', 'labels', 'rook-version')}")


def step_problems(running: Version | None, wanted: Version, *, may_go_back: bool) -> Iterator[Problem]:
    return version_step_problems("Rook", VARIABLE, running, wanted, may_go_back=may_go_back)


def ceph_image_values(cluster: Cluster, kubernetes: Kubernetes | None, namespace: str, rook: Version) -> Document:
    """Return the values that keep Ceph's image as it is. The user's own values go over them."""
    own = RookVariables.of(cluster.settings).rook_cluster_values
    name = own.get("clusterName") or namespace
    live = kubernetes.get(Kind(API_VERSION, "cephclusters"), name, namespace) if kubernetes else None
    running = dig(live, "spec", "cephVersion", "image", default="")
    image = running or (DEFAULT_CEPH_IMAGE if rook == DEFAULT_VERSION else "")
    # An older chart, as on the way to the inventory's, ignores `cephImage` and would bring a Ceph of its own.
    is_stated = dig(own, *SPEC_IMAGE) or (rook.series >= CEPH_IMAGE_VALUES and dig(own, "cephImage", "tag"))
    values = {} if is_stated else _image_values(image, rook)
    wanted = _ceph_version(merged(values, own), rook)
    # The status names the last image that the operator has accepted, so a refused one can be taken back.
    accepted = image_version(dig(live, "status", "version", "image") or running)
    refuse_if_any(_ceph_problems(accepted, wanted, rook, may_go_back=cluster.allows("downgrade")))
    return values


def _image_values(image: str, rook: Version) -> Document:
    parts = REPOSITORY_AND_TAG.fullmatch(image)
    if not parts:
        return {}
    if rook.series < CEPH_IMAGE_VALUES:
        return dict(nest(SPEC_IMAGE, image))
    return {"cephImage": {"repository": parts[1], "tag": parts[2]}}


def _ceph_version(values: Document, rook: Version) -> Version | None:
    if (image := dig(values, *SPEC_IMAGE)) or rook.series < CEPH_IMAGE_VALUES:
        return image_version(str(image))
    return image_version(f":{dig(values, 'cephImage', 'tag')}")


def _ceph_problems(
    running: Version | None, wanted: Version | None, rook: Version, *, may_go_back: bool
) -> Iterator[Problem]:
    if wanted is None:
        return
    subject = "Ceph's image in talos_rook_cluster_values"
    if running:
        cause = f"the cluster runs Ceph {running.bare} and the inventory says {wanted.bare}"
        if wanted.major < running.major:
            yield Problem(subject, cause, f"Ceph cannot return to an earlier release: set it to {running} or later.")
        elif wanted.major > running.major + 2:
            yield Problem(subject, cause, f"Ceph moves two releases at most: go to {running.major + 2} first.")
        elif wanted < running and not may_go_back:
            yield Problem(subject, cause, f"Set it to {running}, or add -e talos_allow=downgrade to go back.")
    oldest = [needed for series, needed in OLDEST_CEPH.items() if series <= rook.series]
    if oldest and wanted < max(oldest):
        cause = f"Rook {rook.bare} needs Ceph {max(oldest).bare} or later, and would get {wanted.bare}"
        yield Problem(VARIABLE, cause, "Upgrade Ceph first, by setting its image in talos_rook_cluster_values.")
