"""What Longhorn's chart would put into the cluster, and the outage of its API."""

import functools
from collections.abc import Mapping

from lab.kube.api import CRDS, Api
from lab.kube.longhorn import sidecars
from lab.kube.longhorn.nodes import MANAGER
from lab.kube.longhorn.store import DEFAULT_SETTINGS, KINDS, NAMESPACE, custom, resource
from lab.kube.objects import Object, new, open_crd, parse_objects, workload
from lab.kube.runtime import until
from lab.seam import KubeError
from lab.upstream import upstream_file

_API_SERVICE = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta2.longhorn.io"


async def is_installed(api: Api) -> bool:
    return await api.get(CRDS.path(name="volumes.longhorn.io")) is not None


async def install(api: Api, settings: Mapping[str, str]) -> None:
    upstream = upstream_file("longhorn-crds.yaml")
    supplied = {crd["spec"]["names"]["kind"]: crd for crd in (parse_objects(upstream.read_text()) if upstream else ())}
    for kind in KINDS:
        await api.apply(supplied.get(kind) or _open_crd(kind))
    for kind in KINDS:
        await until(f"Longhorn's {kind} resource", functools.partial(api.resource_of, custom(kind, "")))
    privileged = {f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "audit", "warn")}
    await api.apply(new("v1", "Namespace", NAMESPACE, metadata={"labels": privileged}))
    await api.apply(new("v1", "ServiceAccount", "default", NAMESPACE))
    await configure(api, {**DEFAULT_SETTINGS, "create-default-disk-labeled-nodes": "true", **settings})
    pod = {"containers": [{"name": MANAGER, "image": "longhornio/longhorn-manager:v1.12.1"}]}
    await api.apply(workload("DaemonSet", MANAGER, NAMESPACE, {"app": MANAGER}, pod))
    for name in sidecars.SIDECARS:
        await api.apply(sidecars.deployment(name))


async def configure(api: Api, settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        await api.apply(custom("Setting", name, value=value))


def parse_settings(arguments: list[str]) -> dict[str, str]:
    settings = dict(argument.partition("=")[::2] for argument in arguments)
    for name, value in settings.items():
        if name not in DEFAULT_SETTINGS or not value:
            raise KubeError(f"{name} is not SETTING=VALUE for one of: {', '.join(DEFAULT_SETTINGS)}")
        if DEFAULT_SETTINGS[name].isdigit() and not value.isdigit():
            raise KubeError(f"{name} takes a number, not {value}")
    return settings


async def set_readable(api: Api, readable: bool) -> None:
    """Routing the API group to a Service that does not exist makes every request for it fail with 503."""
    if readable:
        await api.delete(_API_SERVICE)
    else:
        unmanaged = {"labels": {"kube-aggregator.kubernetes.io/automanaged": None}}
        service = {"namespace": NAMESPACE, "name": "absent", "port": 443}
        await api.patch(_API_SERVICE, {"metadata": unmanaged, "spec": {"service": service}})

    async def has_changed() -> bool:
        try:
            await api.request("GET", resource("Setting").path(), limit="1")
        except KubeError:
            return not readable
        return readable

    await until("Longhorn's API to change", has_changed)


def _open_crd(kind: str) -> Object:
    return open_crd("longhorn.io", kind, resource(kind).plural, ["v1beta2"], "Namespaced")
