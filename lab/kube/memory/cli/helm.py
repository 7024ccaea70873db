"""`helm upgrade --install --create-namespace`, for a release that does not exist yet. The real helm renders it."""

import base64
import gzip
import json
import tarfile
from collections.abc import Sequence
from pathlib import Path

from lab.kube.api import Api
from lab.kube.memory.apiserver.access import AUTHENTICATED
from lab.kube.memory.apiserver.call import User
from lab.kube.memory.apiserver.discovery import VERSION
from lab.kube.memory.apiserver.server import ApiServer
from lab.kube.memory.client import LocalApi
from lab.kube.memory.errors import Unsupported
from lab.kube.objects import Object, annotations_of, labels_of, name_of, namespace_of, new, parse_objects
from lab.kube.render import Sources, served_apis
from lab.seam import KubeError

_MANAGER, _HOOK = "helm", "helm.sh/hook"


async def install(
    server: ApiServer,
    sources: Sources,
    chart: Path,
    release: str,
    namespace: str,
    values_files: Sequence[Path],
    take_ownership: bool,
) -> None:
    """Raises KubeError where helm would fail."""
    api = LocalApi(server, User("admin", ("system:masters", AUTHENTICATED)), _MANAGER)
    secrets = f"/api/v1/namespaces/{namespace}/secrets"
    if (await api.request("GET", secrets, labelSelector=f"owner=helm,name={release}"))["items"]:
        raise Unsupported("upgrading a Helm release")
    for definition in _definitions(chart):
        if not await api.get(await api.path_of(definition)):
            await api.create(definition, _MANAGER)
    options = [f"--namespace={namespace}", f"--kube-version={VERSION['gitVersion']}"]
    options += [f"--api-versions={','.join(await served_apis(api))}", *(f"--values={each}" for each in values_files)]
    manifest = await sources.run("helm", ["template", *options, "--", release, str(chart)])
    rendered = parse_objects(manifest)
    ordinary = [obj for obj in rendered if _HOOK not in annotations_of(obj)]
    objects = [await _marked(api, obj, release, namespace, take_ownership) for obj in ordinary]
    if not await api.get(f"/api/v1/namespaces/{namespace}"):
        await api.create(new("v1", "Namespace", namespace, metadata={"labels": {"name": namespace}}), _MANAGER)

    async def record(status: str) -> None:
        secret = _record(release, namespace, manifest, status)
        await api.request("PUT", f"{secrets}/{name_of(secret)}", secret)

    await api.create(_record(release, namespace, manifest, "pending-install"), _MANAGER)
    try:
        await _run_hooks(api, rendered, "pre-install", namespace)
        for obj in objects:
            if await api.get(path := await api.path_of(obj)):
                await api.patch(path, obj)
            else:
                await api.create(obj, _MANAGER)
        await _run_hooks(api, rendered, "post-install", namespace)
    except KubeError:
        await record("failed")
        raise
    await record("deployed")


def _definitions(chart: Path) -> list[Object]:
    with tarfile.open(chart) as archive:
        files = [archive.extractfile(each) for each in archive if each.name.split("/")[1:2] == ["crds"]]
        return [obj for file in files if file for obj in parse_objects(file.read().decode())]


async def _run_hooks(api: Api, rendered: list[Object], event: str, namespace: str) -> None:
    for obj in rendered:
        if event not in annotations_of(obj).get(_HOOK, "").split(","):
            continue
        if obj["kind"] in ("Job", "Pod") or f"{_HOOK}-delete-policy" in annotations_of(obj):
            raise Unsupported("a Helm hook that is waited for or deleted")
        hook = obj | {"metadata": {"namespace": namespace, **obj["metadata"]}}
        if await api.get(path := await api.path_of(hook)):
            await api.delete(path)
        await api.create(hook, _MANAGER)


async def _marked(api: Api, obj: Object, release: str, namespace: str, take_ownership: bool) -> Object:
    """Unless it is told to take ownership, helm adopts only an object that carries this release's marks."""
    notes = {"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": namespace}
    metadata = {
        "namespace": namespace_of(obj) or namespace,
        "labels": labels_of(obj) | {"app.kubernetes.io/managed-by": "Helm"},
        "annotations": annotations_of(obj) | notes,
    }
    obj = obj | {"metadata": obj["metadata"] | metadata}
    live = await api.get(await api.path_of(obj))
    if live and not take_ownership and not notes.items() <= annotations_of(live).items():
        cause = "exists and cannot be imported into the current release: invalid ownership metadata"
        raise KubeError(f'Unable to continue with install: {obj["kind"]} "{name_of(obj)}" {cause}')
    return obj


def _record(release: str, namespace: str, manifest: str, status: str) -> Object:
    content = {"name": release, "namespace": namespace, "version": 1, "info": {"status": status}, "manifest": manifest}
    data = {"release": base64.b64encode(gzip.compress(json.dumps(content).encode(), 1, mtime=0)).decode()}
    metadata = {"labels": {"name": release, "owner": "helm", "status": status, "version": "1"}}
    name = f"sh.helm.release.v1.{release}.v1"
    return new("v1", "Secret", name, namespace, metadata=metadata, type="helm.sh/release.v1", stringData=data)
