"""The CephCluster that the chart rook-ceph-cluster makes of an Application's or a HelmRelease's values.

Only the fields that the lab's Rook acts on have their defaults here.
"""

from pathlib import Path

from lab.kube.memory.objects.merging import merge_patch
from lab.kube.objects import Object, dig, parse_objects
from lab.seam import KubeError

CHART = "rook-ceph-cluster"
# The Ceph image of each chart version that the lab knows.
_CEPH_TAGS = {"1.19.4": "v19.2.3", "1.19.9": "v19.2.6", "1.19.10": "v19.2.6", "1.20.1": "v20.2.1", "1.20.6": "v20.2.4"}
_WITH_AES_KEYS = ("1.19.9", "1.19.10", "1.20.6")
_WITH_MUTES = ("1.19.10", "1.20.6")


def read_release(folder: Path) -> tuple[str, Object]:
    """Return the chart's version and the values."""
    path = folder / f"{CHART}.yaml"
    if not path.is_file():
        raise KubeError(f"there is no {path}")
    spec = parse_objects(path.read_text())[-1]["spec"]
    if source := spec.get("source"):
        values = parse_objects(dig(source, "helm", "values", default=""))
        return source["targetRevision"], values[0] if values else {}
    return spec["chart"]["spec"]["version"], spec.get("values", {})


def cluster_spec(version: str, values: Object) -> Object:
    if version not in _CEPH_TAGS:
        raise KubeError(f"the lab knows only these versions of {CHART}: {', '.join(_CEPH_TAGS)}")
    image = {"repository": "quay.io/ceph/ceph", "tag": _CEPH_TAGS[version], **values.get("cephImage", {})}
    defaults: Object = {
        "cephVersion": {"image": f"{image['repository']}:{image['tag']}"},
        "disruptionManagement": {"managePodBudgets": True},
    }
    if version in _WITH_AES_KEYS:
        defaults["security"] = {"cephx": {"csi": {"keyType": "aes"}}}
    spec = merge_patch(defaults, values.get("cephClusterSpec", {}))
    if dig(spec, "healthCheck", "muteHealthWarning") and version not in _WITH_MUTES:
        raise KubeError(".spec.healthCheck.muteHealthWarning: field not declared in schema")
    return spec
