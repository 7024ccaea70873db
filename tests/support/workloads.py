"""Workloads with volumes, for tests that drain a lab cluster or shut it down."""

import json

from lab.kube.csi import bound_volume
from lab.kube.longhorn.sidecars import SIDECARS
from lab.kube.objects import CONTROL_PLANE, is_ready, workload
from support.lab import wait_until
from support.storage_site import CONTAINERS, LONGHORN

NFS_SERVER = {"namespace": "default", "labels": {"app": "nfs"}}
SCRATCH = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "longhorn"}}}}


def apply(lab, *objects):
    for each in objects:
        lab.kubectl("apply", "--filename=-", stdin=json.dumps(each))


def claim(name):
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def local_claim(lab, name):
    apply(lab, *bound_volume(name, {"hostPath": {"path": f"/var/mnt/{name}"}}, "1Gi"))
    return claim(name)


def csi_claim(lab, name, driver, *needs):
    lab.kube("csi-volume", name, driver, *needs)
    return claim(name)


def pods_of(lab, app):
    return [pod for pod in lab.get("pods") if pod["metadata"].get("labels", {}).get("app") == app]


def ready_pod(lab, app):
    return wait_until(lambda: next(filter(is_ready, pods_of(lab, app)), None), f"a pod of {app}")


def start(lab, app, *volumes, kind="Deployment", **spec):
    """Make a workload in the default namespace, and return the name of its pod."""
    pod = {"containers": CONTAINERS, "volumes": list(volumes), **spec}
    apply(lab, workload(kind, app, "default", {"app": app}, pod))
    return wait_until(lambda: pods_of(lab, app), f"a pod of {app}")[0]["metadata"]["name"]


def run(lab, app, *volumes, **spec):
    """Return the workload's pod once that is ready."""
    start(lab, app, *volumes, **spec)
    return ready_pod(lab, app)


def add_nfs_on_mayastor(lab):
    """Each pod needs those that were started before it, until it has stopped and its volume is detached."""
    run(lab, "attacher")
    run(lab, "etcd", local_claim(lab, "etcd"))
    run(lab, "nfs", csi_claim(lab, "export", "io.openebs.csi-mayastor", "attacher=attacher,etcd"))
    run(lab, "web", csi_claim(lab, "share", "nfs.csi.k8s.io", "server=nfs"))
    assert attached(lab) == {"export": "w1"}


def place_longhorns_sidecars(lab, **placement):
    patch = json.dumps({"spec": {"template": {"spec": placement}}})
    for name in SIDECARS:
        lab.kubectl("patch", "deployment", name, f"--namespace={LONGHORN}", "--type=merge", "--patch", patch)
        lab.kubectl("rollout", "status", "deployment", name, f"--namespace={LONGHORN}")


def move_longhorns_sidecars_to_controlplanes(lab):
    tolerations = [{"key": CONTROL_PLANE, "operator": "Exists"}]
    place_longhorns_sidecars(lab, nodeSelector={CONTROL_PLANE: ""}, tolerations=tolerations)


def attached(lab):
    attachments = lab.get("volumeattachments.storage.k8s.io")
    return {each["spec"]["source"]["persistentVolumeName"]: each["spec"]["nodeName"] for each in attachments}
