"""The APIService that the API server registers for each version of a custom group."""

from lab.kube.memory.controllers.manager import Manager
from lab.kube.memory.objects.kinds import API_SERVICE, CRD
from lab.kube.objects import Object, new


class ApiServices:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        manager.control(CRD, self._register)
        manager.watch(API_SERVICE, lambda _old, service: None if service else manager.add_all(self._register, CRD))

    def _register(self, definition: Object) -> None:
        group = definition["spec"]["group"]
        for version in (each["name"] for each in definition["spec"]["versions"] if each.get("served")):
            if not self._manager.store.get(API_SERVICE, name := f"{version}.{group}"):
                metadata = {"labels": {"kube-aggregator.kubernetes.io/automanaged": "true"}}
                spec = {"group": group, "version": version, "groupPriorityMinimum": 1000, "versionPriority": 100}
                service = new(API_SERVICE.api_version, API_SERVICE.name, name, metadata=metadata, spec=spec)
                self._manager.create(API_SERVICE, service)
