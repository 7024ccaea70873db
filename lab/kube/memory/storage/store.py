"""What etcd holds. A stored object is shared with every reader, so nobody may change one in place."""

import json
import random
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from lab.kube.memory.objects.kinds import BUILT_IN, CRD, Kind, custom_kind
from lab.kube.memory.objects.ownership import Owners, managed_fields
from lab.kube.memory.storage.encryption import Encryption, Key
from lab.kube.objects import Object

Place = tuple[str, str]
"""A namespace, which may be empty, and a name."""
Listener = Callable[[Object | None, Object | None], None]
encode = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False).encode


@dataclass
class Entry:
    """`obj` has no `managedFields`, since only outside clients read them."""

    obj: Object
    owners: Owners
    key: Key

    @cached_property
    def whole(self) -> Object:
        if not self.owners:
            return self.obj
        return {**self.obj, "metadata": {**self.obj["metadata"], "managedFields": managed_fields(self.owners)}}

    @cached_property
    def text(self) -> str:
        return encode(self.whole)

    @cached_property
    def text_in_list(self) -> str:
        """The items of a list of a built-in kind do not repeat that kind."""
        return encode({name: value for name, value in self.whole.items() if name not in ("apiVersion", "kind")})


def place_of(obj: Object) -> Place:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


class Store:
    def __init__(self, encryption: Encryption, seed: str) -> None:
        self.encryption = encryption
        self.revision = 1
        # etcd's alarms: those that it has raised or a snapshot has brought along, and those of faults.
        self.own_alarms: frozenset[str] = frozenset()
        self.injected_alarms: frozenset[str] = frozenset()
        self.random = random.Random(seed)
        self.kinds = {kind.resource: kind for kind in BUILT_IN.values()}
        self.tables: defaultdict[str, dict[Place, Entry]] = defaultdict(dict)
        self.listeners: defaultdict[str, list[Listener]] = defaultdict(list)
        self.listeners_to_all: list[Callable[[Kind, Object | None, Object | None], None]] = []
        self.by_uid: dict[str, tuple[str, Place]] = {}
        self._dependents: defaultdict[str, dict[tuple[str, Place], None]] = defaultdict(dict)

    @property
    def alarms(self) -> frozenset[str]:
        return self.own_alarms | self.injected_alarms

    def new_uid(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128), version=4))

    def new_suffix(self) -> str:
        return "".join(self.random.choices("bcdfghjklmnpqrstvwxz2456789", k=5))

    def get(self, kind: Kind, name: str, namespace: str = "") -> Object | None:
        entry = self.tables[kind.resource].get((namespace, name))
        return entry.obj if entry else None

    def find(self, kind: Kind, namespace: str = "") -> list[Object]:
        entries = self.tables[kind.resource].items()
        return [entry.obj for place, entry in entries if not namespace or place[0] == namespace]

    def dependents(self, uid: str) -> list[tuple[Kind, Object]]:
        places = self._dependents.get(uid, ())
        return [(self.kinds[resource], self.tables[resource][place].obj) for resource, place in places]

    def write(self, kind: Kind, obj: Object, owners: Owners) -> Entry:
        self.revision += 1
        obj["metadata"]["resourceVersion"] = str(self.revision)
        return self.load(kind, Entry(obj, owners, self.encryption.keys_of(kind.resource)[0]))

    def load(self, kind: Kind, entry: Entry) -> Entry:
        table, place = self.tables[kind.resource], place_of(entry.obj)
        old = table.get(place)
        table[place] = entry
        self.by_uid[entry.obj["metadata"]["uid"]] = kind.resource, place
        if kind is CRD and (not old or old.obj["spec"] != entry.obj["spec"]):
            self.kinds[place[1]] = custom_kind(entry.obj)
        self._changed(kind, place, old.obj if old else None, entry.obj)
        return entry

    def remove(self, kind: Kind, place: Place) -> None:
        self.revision += 1
        old = self.tables[kind.resource].pop(place).obj
        del self.by_uid[old["metadata"]["uid"]]
        if kind is CRD:
            for each in list(self.tables[place[1]]):
                self.remove(self.kinds[place[1]], each)
            del self.kinds[place[1]]
        self._changed(kind, place, old, None)

    def _changed(self, kind: Kind, place: Place, old: Object | None, new: Object | None) -> None:
        before = old["metadata"].get("ownerReferences", ()) if old else ()
        after = new["metadata"].get("ownerReferences", ()) if new else ()
        if before != after:
            for owner in before:
                self._dependents[owner["uid"]].pop((kind.resource, place), None)
            for owner in after:
                self._dependents[owner["uid"]][kind.resource, place] = None
        for listener in self.listeners[kind.resource]:
            listener(old, new)
        for general in self.listeners_to_all:
            general(kind, old, new)
