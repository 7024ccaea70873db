"""The verbs: what a read, a create, an update, a patch and a delete do to the store."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import jsonpatch

from lab import clock
from lab.kube.api import MERGE
from lab.kube.memory import errors
from lab.kube.memory.apiserver.admission import Admission
from lab.kube.memory.apiserver.call import Call
from lab.kube.memory.apiserver.policies import Policies
from lab.kube.memory.apiserver.strategies import Strategies
from lab.kube.memory.errors import StatusError, Unsupported
from lab.kube.memory.objects import ownership
from lab.kube.memory.objects.defaults import cleaned, decoded
from lab.kube.memory.objects.kinds import CRD, NAMESPACE, NODE, POD, Kind
from lab.kube.memory.objects.merging import merge_patch, overlay
from lab.kube.memory.objects.ownership import Manager, Owners
from lab.kube.memory.objects.schemas import conformed
from lab.kube.memory.objects.validation import problems_of
from lab.kube.memory.storage.encryption import IDENTITY
from lab.kube.memory.storage.store import Entry, Place, Store, place_of
from lab.kube.objects import Object, is_finished, now

JSON_PATCH, STRATEGIC = "application/json-patch+json", "application/strategic-merge-patch+json"
CRD_CLEANUP = "customresourcecleanup.apiextensions.k8s.io"
_SERVERS_OWN = ("uid", "creationTimestamp", "generation", "deletionTimestamp", "deletionGracePeriodSeconds")
_PROPAGATION = {"Orphan": "orphan", "Foreground": "foregroundDeletion"}
_MODIFIED = "the object has been modified; please apply your changes to the latest version and try again"


class Registry:
    def __init__(self, store: Store, strategies: Strategies, admission: Admission, policies: Policies) -> None:
        self.store = store
        self._strategies = strategies
        self._admission = admission
        self._policies = policies
        # Lets a controller bring an object up to date only when it is read.
        self.before_get: Callable[[Kind, Place], None] = lambda _kind, _place: None

    def get(self, kind: Kind, place: Place) -> Entry:
        self.before_get(kind, place)
        entry = self.store.tables[kind.resource].get(place)
        if not entry:
            raise errors.not_found(kind.resource, place[1])
        self._require_key(kind, entry)
        return entry

    def entries(self, kind: Kind, namespace: str) -> list[Entry]:
        table = self.store.tables[kind.resource]
        found = [table[place] for place in sorted(table, key="/".join) if not namespace or place[0] == namespace]
        for entry in {each.key: each for each in found}.values():
            self._require_key(kind, entry)
        return found

    def _require_key(self, kind: Kind, entry: Entry) -> None:
        keys = self.store.encryption.keys_of(kind.resource)
        if entry.key not in keys:
            is_named = entry.key != IDENTITY and any(key.prefix == entry.key.prefix for key in keys)
            cause = "output array was not large enough for encryption" if is_named else "no matching prefix found"
            raise errors.internal(f'unable to transform key "{"/".join(place_of(entry.obj))}": {cause}')

    def create(self, kind: Kind, body: Object, call: Call, owners: Owners | None = None) -> Entry:
        """`owners` is given by an apply, which has worked them out already."""
        if kind.has_status and kind is not NODE:
            body = {name: value for name, value in body.items() if name != "status"}
        obj, problems = self._decode(kind, body, {}, call)
        metadata = obj["metadata"]
        if metadata.pop("resourceVersion", None):
            raise StatusError(500, "", "resourceVersion should not be set on objects to be created")
        for name in _SERVERS_OWN:
            metadata.pop(name, None)
        if owners is None:
            owners = ownership.after_update({}, {}, obj, kind.shape, Manager(call.manager, "Update"))
        if "name" not in metadata and "generateName" in metadata:
            metadata["name"] = metadata["generateName"][:58] + self.store.new_suffix()
        metadata.setdefault("name", "")
        metadata |= {"uid": self.store.new_uid(), "creationTimestamp": now()}
        if kind.has_generation:
            metadata["generation"] = 1
        self._admission.mutate(kind, obj)
        exists = place_of(obj) in self.store.tables[kind.resource]
        if not exists:
            self._strategies.before_create(kind, obj, call)
            self._validate(kind, obj, {}, problems)
        self._admission.validate(kind, obj)
        self._policies.review("CREATE", kind, obj, None, call)
        if exists:
            raise StatusError(409, "AlreadyExists", f'{kind.resource} "{metadata["name"]}" already exists')
        return Entry(obj, owners, IDENTITY) if call.dry_run else self.store.write(kind, obj, owners)

    def update(self, kind: Kind, body: Object, call: Call, owners: Owners | None = None) -> Entry:
        entry = self.get(kind, place_of(body))
        old, stated = entry.obj, body["metadata"]
        self._require_same(kind, old, stated)
        if call.subresource:
            body = {**old, "status": body.get("status")}
        elif kind.has_status:
            body = {**body, "status": old.get("status")}
        obj, problems = self._decode(kind, body, old, call)
        metadata = obj["metadata"]
        for name in (*_SERVERS_OWN, "resourceVersion"):
            metadata.pop(name, None)
            if name in old["metadata"]:
                metadata[name] = old["metadata"][name]
        if not call.subresource:
            self._strategies.before_update(kind, obj, old)
        if owners is None:
            owners = entry.owners
            if stated.get("managedFields") and not call.subresource:
                owners = ownership.parse_managed_fields(stated["managedFields"])
            if owners:
                manager = Manager(call.manager, "Update", call.subresource)
                owners = ownership.after_update(owners, old, obj, kind.shape, manager)
        if kind.has_generation and not call.subresource and _is_new_generation(kind, obj, old):
            metadata["generation"] += 1
        self._validate(kind, obj, old, problems)
        self._policies.review("UPDATE", kind, obj, old, call)
        is_stale = entry.key != self.store.encryption.keys_of(kind.resource)[0]
        if obj == old and not is_stale and _same_owners(owners, entry.owners):
            return entry
        return self._commit(kind, obj, owners, call)

    def patch(self, kind: Kind, place: Place, patch: Any, content_type: str, call: Call) -> Entry:
        entry = self.get(kind, place)
        if content_type == JSON_PATCH:
            try:
                patched = jsonpatch.apply_patch(entry.whole, patch)
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
                raise StatusError(422, "Invalid", "the server rejected our request due to an error in it") from error
        elif content_type == MERGE:
            patched = merge_patch(entry.obj, patch)
        elif content_type == STRATEGIC and not kind.schemas:
            patched = overlay(entry.obj, patch, kind.shape, is_patch=True)
        else:
            raise StatusError(415, "UnsupportedMediaType", "the body of the request was in an unknown format")
        if not kind.namespaced:
            patched = merge_patch(patched, {"metadata": {"namespace": None}})
        if place_of(patched) != place:
            raise errors.bad_request("the name of the object does not match the name on the URL")
        return self.update(kind, patched, call)

    def apply(self, kind: Kind, wanted: Object, force: bool, call: Call) -> tuple[Entry, bool]:
        """Return the object, and whether it is new."""
        if wanted["metadata"].get("managedFields"):
            raise errors.bad_request("metadata.managedFields must be nil")
        if call.subresource:
            raise Unsupported("a server-side apply to a subresource")
        if kind.has_status:
            wanted = {name: value for name, value in wanted.items() if name != "status"}
        manager, call = Manager(call.manager, "Apply"), replace(call, is_strict=True)
        if place_of(wanted) not in self.store.tables[kind.resource]:
            merged, owners = ownership.apply({}, {}, wanted, kind.shape, manager, force)
            merged["metadata"].pop("resourceVersion", None)
            return self.create(kind, merged, call, owners), True
        entry = self.get(kind, place_of(wanted))
        merged, owners = ownership.apply(entry.owners, entry.obj, wanted, kind.shape, manager, force)
        return self.update(kind, merged, call, owners), False

    def delete(self, kind: Kind, place: Place, options: Object, call: Call) -> Entry:
        entry = self.get(kind, place)
        old = entry.obj
        for name, wanted in (options.get("preconditions") or {}).items():
            if wanted is not None and wanted != old["metadata"][name]:
                cause = f"the {name} in the precondition ({wanted}) does not match the one in record"
                raise errors.conflict(kind.resource, place[1], f"{cause}. The object might have been modified")
        if kind is NAMESPACE and place[1] in ("default", "kube-system", "kube-public"):
            raise errors.forbidden(kind.resource, place[1], "this namespace may not be deleted")
        self._policies.review("DELETE", kind, None, old, call)
        metadata, grace = dict(old["metadata"]), _grace(kind, old, options)
        if "deletionTimestamp" not in metadata:
            policy = options.get("propagationPolicy") or ("Orphan" if kind.resource == "jobs.batch" else "")
            if finalizer := CRD_CLEANUP if kind is CRD else _PROPAGATION.get(policy):
                metadata["finalizers"] = [*metadata.get("finalizers", ()), finalizer]
            if kind.has_generation:
                metadata["generation"] += 1
        elif grace >= metadata["deletionGracePeriodSeconds"]:
            return entry
        metadata["deletionTimestamp"] = f"{clock.now() + timedelta(seconds=grace):%Y-%m-%dT%H:%M:%SZ}"
        metadata["deletionGracePeriodSeconds"] = grace
        obj = {**old, "metadata": metadata}
        if kind is NAMESPACE:
            obj["status"] = {"phase": "Terminating"}
        return self._commit(kind, obj, entry.owners, call)

    def overwrite(self, kind: Kind, obj: Object) -> Entry:
        """Store what only the server itself may change, as a pod's binding or a namespace's `finalize` does."""
        owners = self.get(kind, place_of(obj)).owners
        return self._commit(kind, {**obj, "metadata": dict(obj["metadata"])}, owners, Call())

    def _commit(self, kind: Kind, obj: Object, owners: Owners, call: Call) -> Entry:
        if call.dry_run:
            return Entry(obj, owners, IDENTITY)
        is_held = obj["metadata"].get("finalizers") or (kind is NAMESPACE and obj["spec"].get("finalizers"))
        if obj["metadata"].get("deletionGracePeriodSeconds") == 0 and not is_held:
            self.store.remove(kind, place_of(obj))
            return Entry(obj, owners, IDENTITY)
        return self.store.write(kind, obj, owners)

    def _require_same(self, kind: Kind, old: Object, stated: Object) -> None:
        name, version = stated["name"], stated.get("resourceVersion")
        if stated.get("uid") and stated["uid"] != old["metadata"]["uid"]:
            raise errors.conflict(kind.resource, name, f"Precondition failed: UID in precondition: {stated['uid']}")
        if version and version != old["metadata"]["resourceVersion"]:
            raise errors.conflict(kind.resource, name, _MODIFIED)
        if not version and (kind.schemas or kind.name in ("Lease", "PodDisruptionBudget", CRD.name)):
            problem = "metadata.resourceVersion: Invalid value: 0: must be specified for an update"
            raise errors.invalid(kind.resource, name, [problem])

    def _decode(self, kind: Kind, body: Object, old: Object, call: Call) -> tuple[Object, list[str]]:
        metadata = {name: value for name, value in body["metadata"].items() if name != "managedFields"}
        obj = {**body, "apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}
        if not kind.schemas:
            return decoded(kind, obj, old), []
        problems: list[str] = []
        unknown: list[str] = []
        if obj.get("status") is None:
            obj.pop("status", None)
        schema = kind.schemas.get(body.get("apiVersion", "").rpartition("/")[2]) or kind.schemas[kind.versions[0]]
        obj = conformed({**obj, "metadata": cleaned(metadata)}, schema, "", problems, unknown)
        if unknown and call.is_strict:
            raise errors.bad_request("strict decoding error: " + ", ".join(f'unknown field "{at}"' for at in unknown))
        return obj, problems

    def _validate(self, kind: Kind, obj: Object, old: Object, problems: list[str]) -> None:
        problems = [*problems, *problems_of(kind, obj, old), *self._policies.problems_of(kind, obj)]
        if problems:
            raise errors.invalid(f"{kind.name}.{kind.group}".rstrip("."), obj["metadata"]["name"], problems)


def _is_new_generation(kind: Kind, obj: Object, old: Object) -> bool:
    if kind.name == "Deployment" and obj["metadata"].get("annotations") != old["metadata"].get("annotations"):
        return True
    ignored = {"metadata", "status"} if kind.has_status else {"metadata"}
    return any(obj.get(name) != old.get(name) for name in (obj.keys() | old.keys()) - ignored)


def _same_owners(ours: Owners, theirs: Owners) -> bool:
    return ours.keys() == theirs.keys() and all(ours[each].paths == theirs[each].paths for each in ours)


def _grace(kind: Kind, obj: Object, options: Object) -> int:
    """Only a pod that a kubelet runs is given time to stop."""
    if kind is not POD or not obj["spec"].get("nodeName") or is_finished(obj):
        return 0
    asked = options.get("gracePeriodSeconds")
    return int(obj["spec"]["terminationGracePeriodSeconds"] if asked is None else asked)
