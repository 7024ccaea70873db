"""Binding claims to volumes, and protecting both while they are in use. Nothing provisions or reclaims a volume."""

from lab.kube.memory.apiserver.admission import PROTECTION
from lab.kube.memory.controllers.manager import Manager
from lab.kube.memory.controllers.scheduler import quantity
from lab.kube.memory.errors import Unsupported
from lab.kube.memory.objects.kinds import BUILT_IN, CLAIM, POD, VOLUME
from lab.kube.memory.objects.selectors import selects
from lab.kube.objects import Object, annotated, claim_names, dig, is_terminating, name_of, namespace_of


class Volumes:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        manager.control(CLAIM, self._reconcile_claim)
        manager.control(VOLUME, self._reconcile_volume)
        manager.watch(VOLUME, lambda _old, _new: manager.add_all(self._reconcile_claim, CLAIM))
        manager.watch(CLAIM, lambda _old, _new: manager.add_all(self._reconcile_volume, VOLUME))
        manager.watch(POD, self._pod_changed)

    def _pod_changed(self, old: Object | None, pod: Object | None) -> None:
        if old and not pod:
            for name in claim_names(old):
                self._manager.add(self._reconcile_claim, CLAIM, (namespace_of(old), name))

    def _reconcile_claim(self, claim: Object) -> None:
        manager = self._manager
        if is_terminating(claim):
            users = (pod for pod in manager.store.find(POD, namespace_of(claim)) if "nodeName" in pod["spec"])
            if all(name_of(claim) not in claim_names(pod) for pod in users):
                manager.drop_finalizer(CLAIM, claim, PROTECTION[CLAIM])
        elif claim["status"]["phase"] == "Bound":
            if not manager.store.get(VOLUME, claim["spec"]["volumeName"]):
                manager.set_status(CLAIM, claim, {"phase": "Lost"})
        elif volume := next((each for each in manager.store.find(VOLUME) if self._suits(each, claim)), None):
            reference = {"apiVersion": "v1", "kind": CLAIM.name}
            reference |= {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
            manager.update(VOLUME, {**volume, "spec": {**volume["spec"], "claimRef": reference}})
            claim = annotated(claim, "pv.kubernetes.io/bind-completed", "yes")
            claim = manager.update(CLAIM, {**claim, "spec": {**claim["spec"], "volumeName": name_of(volume)}})
            granted = {key: volume["spec"][key] for key in ("accessModes", "capacity")}
            manager.set_status(CLAIM, claim, {"phase": "Bound", **granted})

    def _suits(self, volume: Object, claim: Object) -> bool:
        offer, wish = volume["spec"], claim["spec"]
        if wish.get("volumeName", name_of(volume)) != name_of(volume) or is_terminating(volume):
            return False
        if reference := offer.get("claimRef"):
            keys = reference.keys() & {"namespace", "name", "uid"}
            return all(reference[key] == claim["metadata"][key] for key in keys)
        suits = (
            offer.get("storageClassName", "") == wish.get("storageClassName", "")
            and set(wish["accessModes"]) <= set(offer["accessModes"])
            and quantity(wish["resources"]["requests"]["storage"]) <= quantity(offer["capacity"]["storage"])
            and selects(wish.get("selector", {}), volume)
        )
        storage_class = self._manager.store.get(BUILT_IN["StorageClass"], wish.get("storageClassName", ""))
        if suits and "volumeName" not in wish and dig(storage_class, "volumeBindingMode") == "WaitForFirstConsumer":
            raise Unsupported("binding a volume for its first consumer")
        return suits

    def _reconcile_volume(self, volume: Object) -> None:
        reference, phase = volume["spec"].get("claimRef", {}), "Available"
        if "uid" in reference:
            phase = "Bound" if reference["uid"] in self._manager.store.by_uid else "Released"
        if is_terminating(volume) and phase != "Bound":
            self._manager.drop_finalizer(VOLUME, volume, PROTECTION[VOLUME])
        else:
            self._manager.set_status(VOLUME, volume, {"phase": phase})
