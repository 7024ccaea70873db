"""What the API server itself sets on objects of certain kinds, as they are created and updated."""

import ipaddress

from lab.kube.memory.apiserver.call import Call
from lab.kube.memory.errors import invalid
from lab.kube.memory.objects import kinds
from lab.kube.memory.objects.kinds import Kind
from lab.kube.memory.storage.store import Store
from lab.kube.objects import Object, condition, dig, name_of

TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
_COUNTS = ("currentNumberScheduled", "desiredNumberScheduled", "numberMisscheduled", "numberReady")
_FIRST_STATUS: dict[str, Object] = {
    "Pod": {"phase": "Pending", "qosClass": "BestEffort"},
    "Namespace": {"phase": "Active"},
    "PersistentVolume": {"phase": "Pending"},
    "PersistentVolumeClaim": {"phase": "Pending"},
    "Service": {"loadBalancer": {}},
    "DaemonSet": dict.fromkeys(_COUNTS, 0),
    "ReplicaSet": {"replicas": 0},
    "StatefulSet": {"replicas": 0, "availableReplicas": 0},
    "PodDisruptionBudget": dict.fromkeys(("currentHealthy", "desiredHealthy", "disruptionsAllowed", "expectedPods"), 0),
}
# The addresses below this offset are left to Services that name their own.
_FIRST_DYNAMIC_ADDRESS = 257


class Strategies:
    def __init__(self, store: Store, service_subnet: str) -> None:
        self._store = store
        self._services = ipaddress.ip_network(service_subnet, strict=False)

    def before_create(self, kind: Kind, obj: Object, call: Call) -> None:
        if kind.has_status and not kind.schemas:
            obj.setdefault("status", _FIRST_STATUS.get(kind.name, {}))
        if kind is kinds.NAMESPACE:
            obj["spec"] = {"finalizers": ["kubernetes"]}
            obj["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = name_of(obj)
        elif kind is kinds.SIGNING_REQUEST:
            obj["spec"] |= {"username": call.user.name, "groups": list(call.user.groups)}
        elif kind is kinds.DAEMON_SET:
            obj["metadata"].setdefault("annotations", {}).setdefault(TEMPLATE_GENERATION, "1")
        elif kind is kinds.JOB and not obj["spec"].get("manualSelector"):
            _select_own_pods(obj)
        elif kind is kinds.SERVICE:
            self._allocate_address(obj)
        elif kind is kinds.CRD:
            _establish(obj)

    def before_update(self, kind: Kind, obj: Object, old: Object) -> None:
        if kind in (kinds.NAMESPACE, kinds.SIGNING_REQUEST):
            obj["spec"] = old["spec"]
        elif kind is kinds.DAEMON_SET:
            generation = int(old["metadata"]["annotations"][TEMPLATE_GENERATION])
            if obj["spec"]["template"] != old["spec"]["template"]:
                generation += 1
            obj["metadata"].setdefault("annotations", {})[TEMPLATE_GENERATION] = str(generation)
        elif kind is kinds.SERVICE:
            allocated = old["spec"].keys() & {"clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"}
            obj["spec"] = {name: old["spec"][name] for name in allocated} | obj["spec"]
        elif kind is kinds.CRD:
            _establish(obj)

    def _allocate_address(self, service: Object) -> None:
        spec = service["spec"]
        if spec["type"] == "ExternalName":
            return
        taken = {each["spec"].get("clusterIP") for each in self._store.find(kinds.SERVICE)} - {"None"}
        if spec.get("clusterIP") in taken - {None}:
            raise invalid("Service", name_of(service), ["spec.clusterIPs: Invalid value: IP is already allocated"])
        offset = min(_FIRST_DYNAMIC_ADDRESS, self._services.num_addresses // 2)
        while str(self._services[offset]) in taken:
            offset += 1
        spec["clusterIPs"] = [spec.setdefault("clusterIP", str(self._services[offset]))]
        spec.setdefault("ipFamilies", [f"IPv{self._services.version}"])
        spec.setdefault("ipFamilyPolicy", "SingleStack")


def _select_own_pods(job: Object) -> None:
    uid, template = job["metadata"]["uid"], job["spec"]["template"]["metadata"]
    labels = {"controller-uid": uid, "job-name": name_of(job)}
    labels |= {f"batch.kubernetes.io/{key}": value for key, value in labels.items()}
    template["labels"] = template.get("labels", {}) | labels
    job["spec"]["selector"] = {"matchLabels": {"batch.kubernetes.io/controller-uid": uid}}
    job["metadata"].setdefault("labels", template["labels"])


def _establish(definition: Object) -> None:
    status, spec = definition["status"], definition["spec"]
    stored = [each["name"] for each in spec.get("versions", ()) if each.get("storage")]
    definition["status"] = {
        "acceptedNames": spec["names"],
        "storedVersions": list(dict.fromkeys([*dig(status, "storedVersions", default=[]), *stored])),
        "conditions": [
            condition(status, "NamesAccepted", True, "NoConflicts", "no conflicts found"),
            condition(status, "Established", True, "InitialNamesAccepted", "the initial names have been accepted"),
        ],
    }
