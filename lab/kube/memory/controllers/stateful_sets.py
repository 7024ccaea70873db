"""The StatefulSet controller. It keeps no ControllerRevisions, so every new pod has the present template."""

from lab.kube.memory.controllers.daemon_sets import REVISION
from lab.kube.memory.controllers.manager import Manager, is_active, pod_from_template
from lab.kube.memory.errors import Unsupported
from lab.kube.memory.objects.kinds import CLAIM, POD, STATEFUL_SET
from lab.kube.objects import Object, dig, digest, is_finished, is_ready, is_terminating, name_of, namespace_of, new

_INDEX = "apps.kubernetes.io/pod-index"


class StatefulSets:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        manager.control(STATEFUL_SET, self._reconcile, owned=POD)

    def _reconcile(self, owner: Object) -> None:
        if is_terminating(owner):
            return
        if dig(owner, "spec", "updateStrategy", "rollingUpdate", "partition"):
            raise Unsupported("a StatefulSet with a partition")
        manager, revision = self._manager, f"{name_of(owner)}-{digest(owner['spec']['template'])[:10]}"
        pods = {int(pod["metadata"]["labels"][_INDEX]): pod for pod in manager.owned(owner, POD)}
        revisions = [pod["metadata"]["labels"][REVISION] for pod in pods.values() if not is_terminating(pod)]
        ready = sum(map(is_ready, pods.values()))
        current = owner["status"].get("currentRevision", revision)
        if {len(pods), ready, revisions.count(revision)} == {owner["spec"]["replicas"]}:
            current = revision
        status = {
            "observedGeneration": owner["metadata"]["generation"],
            "replicas": len(pods),
            "availableReplicas": manager.count_available(self._reconcile, STATEFUL_SET, owner, list(pods.values())),
            "currentRevision": current,
            "updateRevision": revision,
        }
        counts = {"currentReplicas": revisions.count(current), "updatedReplicas": revisions.count(revision)}
        manager.set_status(STATEFUL_SET, owner, status, readyReplicas=ready, **counts)
        if self._scale(owner, pods, revision) and owner["spec"]["updateStrategy"]["type"] == "RollingUpdate":
            for _, pod in sorted(pods.items(), reverse=True):
                if pod["metadata"]["labels"][REVISION] != revision:
                    manager.delete(POD, pod)
                    return
                if not is_active(pod) or not is_ready(pod):
                    return

    def _scale(self, owner: Object, pods: dict[int, Object], revision: str) -> bool:
        """Return whether an update may go on."""
        wanted, is_ordered = owner["spec"]["replicas"], owner["spec"]["podManagementPolicy"] == "OrderedReady"
        for index in range(wanted):
            pod = pods.get(index)
            if not pod:
                self._create(owner, index, revision)
            elif is_finished(pod):
                self._manager.delete(POD, pod)
            if is_ordered and not (pod and is_active(pod) and is_ready(pod)):
                return False
        for index in sorted(pods.keys() - range(wanted), reverse=True):
            self._manager.delete(POD, pods[index])
            if is_ordered:
                return False
        return bool(len(pods) == wanted)

    def _create(self, owner: Object, index: int, revision: str) -> None:
        name, namespace = f"{name_of(owner)}-{index}", namespace_of(owner)
        labels = {REVISION: revision, _INDEX: str(index), "statefulset.kubernetes.io/pod-name": name}
        pod = pod_from_template(owner, labels)
        pod["metadata"]["name"] = name
        volumes = list(pod["spec"].get("volumes", ()))
        for template in owner["spec"].get("volumeClaimTemplates", ()):
            claim = f"{name_of(template)}-{name}"
            volumes.append({"name": name_of(template), "persistentVolumeClaim": {"claimName": claim}})
            if not self._manager.store.get(CLAIM, claim, namespace):
                self._manager.create(CLAIM, new("v1", CLAIM.name, claim, namespace, spec=template["spec"]))
        pod["spec"] |= {"hostname": name, "subdomain": owner["spec"].get("serviceName"), "volumes": volumes}
        self._manager.create(POD, pod)
