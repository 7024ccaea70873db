"""Deleting what has lost its owners, its namespace or its CustomResourceDefinition."""

from lab.kube.memory.apiserver.registry import CRD_CLEANUP
from lab.kube.memory.controllers.manager import Manager
from lab.kube.memory.objects.kinds import CRD, NAMESPACE, Kind
from lab.kube.memory.storage.store import place_of
from lab.kube.objects import Object, group_of, is_terminating, name_of, namespace_of

_ORPHAN, _FOREGROUND = "orphan", "foregroundDeletion"


class GarbageCollector:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._store = manager.store
        manager.store.listeners_to_all.append(self._changed)
        for kind in list(manager.store.kinds.values()):
            for obj in manager.store.find(kind):
                self._changed(kind, None, obj)

    def _changed(self, kind: Kind, old: Object | None, obj: Object | None) -> None:
        if obj:
            owners = obj["metadata"].get("ownerReferences")
            is_new = not old or owners != old["metadata"].get("ownerReferences")
            if (is_terminating(obj) and not obj["metadata"]["deletionGracePeriodSeconds"]) or (owners and is_new):
                self._manager.add(self._reconcile, kind, place_of(obj))
        elif old:
            for its_kind, dependent in self._store.dependents(old["metadata"]["uid"]):
                self._manager.add(self._reconcile, its_kind, place_of(dependent))
            holders = [(NAMESPACE, self._store.get(NAMESPACE, namespace_of(old)))]
            holders.append((CRD, self._store.get(CRD, kind.resource)))
            holders += filter(None, map(self._owner, old["metadata"].get("ownerReferences", ())))
            for its_kind, holder in holders:
                if holder and is_terminating(holder):
                    self._manager.add(self._reconcile, its_kind, place_of(holder))

    def _owner(self, reference: Object) -> tuple[Kind, Object] | None:
        if reference["uid"] not in self._store.by_uid:
            return None
        resource, place = self._store.by_uid[reference["uid"]]
        return self._store.kinds[resource], self._store.tables[resource][place].obj

    def _kind_of(self, reference: Object) -> Kind | None:
        wanted = group_of(reference), reference["kind"]
        return next((kind for kind in self._store.kinds.values() if (kind.group, kind.name) == wanted), None)

    def _reconcile(self, obj: Object) -> None:
        manager, kind = self._manager, self._store.kinds[self._store.by_uid[obj["metadata"]["uid"]][0]]
        finalizers = obj["metadata"].get("finalizers", ())
        if not is_terminating(obj):
            self._collect(kind, obj)
        elif _ORPHAN in finalizers:
            for its_kind, dependent in self._store.dependents(obj["metadata"]["uid"]):
                self._disown(its_kind, dependent, {obj["metadata"]["uid"]})
            manager.drop_finalizer(kind, obj, _ORPHAN)
        elif _FOREGROUND in finalizers:
            if self._delete_all(self._store.dependents(obj["metadata"]["uid"])):
                manager.drop_finalizer(kind, obj, _FOREGROUND)
        elif kind is CRD:
            defined = self._store.kinds[name_of(obj)]
            if self._delete_all([(defined, each) for each in self._store.find(defined)]):
                manager.drop_finalizer(kind, obj, CRD_CLEANUP)
        elif kind is NAMESPACE and obj["spec"]:
            kinds = list(self._store.kinds.values())
            if self._delete_all([(each, held) for each in kinds for held in self._store.find(each, name_of(obj))]):
                manager.registry.overwrite(kind, {**obj, "spec": {}})

    def _collect(self, kind: Kind, obj: Object) -> None:
        """An owner of a kind that is not served cannot be looked up, so it does not count as gone."""
        references = obj["metadata"].get("ownerReferences", ())
        gone = {each["uid"] for each in references if not self._owner(each) and self._kind_of(each)}
        if gone and len(gone) == len(references):
            self._manager.delete(kind, obj)
        elif gone:
            self._disown(kind, obj, gone)

    def _disown(self, kind: Kind, obj: Object, owners: set[str]) -> None:
        kept = [each for each in obj["metadata"]["ownerReferences"] if each["uid"] not in owners]
        self._manager.update(kind, {**obj, "metadata": {**obj["metadata"], "ownerReferences": kept}})

    def _delete_all(self, objects: list[tuple[Kind, Object]]) -> bool:
        """Return whether all of them are gone."""
        for kind, obj in objects:
            if not is_terminating(obj):
                self._manager.delete(kind, obj)
        return all(obj["metadata"]["uid"] not in self._store.by_uid for _, obj in objects)
