"""The repo server's part: from an Application's source to objects."""

import ipaddress
import json
import tempfile
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import aiohttp
import yaml

from lab.kube import programs
from lab.kube.api import Api
from lab.kube.objects import Object, dig, name_of, parse_objects
from lab.seam import KubeError

_EXCLUDED_KINDS = ("Endpoints", "EndpointSlice", "Lease", "CiliumIdentity", "CiliumEndpoint")


async def render(api: Api, application: Object, home: Path) -> list[Object]:
    source = application["spec"].get("source") or {}
    if not source.get("chart"):
        raise KubeError("the lab renders only a single source that is a Helm chart")
    helm = source.get("helm") or {}
    groups = (await api.request("GET", "/apis"))["groups"]
    served = [version["groupVersion"] for group in groups for version in group["versions"]]
    options: dict[str, object] = {
        "namespace": dig(application, "spec", "destination", "namespace", default="default"),
        "kube-version": helm.get("kubeVersion") or (await api.request("GET", "/version"))["gitVersion"],
        "api-versions": ",".join(helm.get("apiVersions") or served),
        "include-crds": str(not helm.get("skipCrds")).lower(),
    }
    parameters = [
        f"--set{'-string' if each.get('forceString') else ''}={each['name']}={each.get('value', '')}"
        for each in helm.get("parameters", [])
    ]
    with tempfile.TemporaryDirectory(dir=home) as folder:
        chart, values = Path(folder, "chart.tgz"), Path(folder, "values.yaml")
        chart.write_bytes(await _download(source))
        values.write_text(json.dumps(helm["valuesObject"]) if "valuesObject" in helm else helm.get("values", ""))
        release = helm.get("releaseName") or name_of(application)
        arguments = ["template", *programs.flags(options | {"values": values}), *parameters, "--", release, str(chart)]
        objects = parse_objects(await programs.run("helm", arguments, home))
    return [obj for obj in objects if obj["kind"] not in _EXCLUDED_KINDS]


async def _download(source: Object) -> bytes:
    repository = source["repoURL"].rstrip("/") + "/"
    index = yaml.load(await _fetch(repository + "index.yaml"), yaml.CSafeLoader)
    for entry in dig(index, "entries", source["chart"], default=[]):
        if entry["version"] == source.get("targetRevision"):
            return await _fetch(urljoin(repository, entry["urls"][0]))
    raise KubeError(f'chart "{source["chart"]}" version "{source.get("targetRevision")}" not found in the repository')


async def _fetch(url: str) -> bytes:
    host = urlsplit(url).hostname or ""
    if not _is_loopback(host):
        raise KubeError(f"the lab reaches no repository outside its loopback network, such as {host or 'this one'}")
    try:
        async with aiohttp.ClientSession() as session, session.get(url, allow_redirects=False) as response:
            if response.status != 200:
                raise KubeError(f"the repository answered {response.status} for {urlsplit(url).path}")
            return await response.read()
    except aiohttp.ClientError as error:
        raise KubeError(f"the repository at {host} did not answer") from error


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
