"""From an Application's source to objects, as Argo CD's repo server does it. The lab's Flux uses it too."""

import ipaddress
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import aiohttp
import yaml

from lab.kube import programs
from lab.kube.api import CRDS, Api
from lab.kube.objects import Object, dig, name_of, parse_objects
from lab.seam import KubeError

_EXCLUDED_KINDS = ("Endpoints", "EndpointSlice", "Lease", "CiliumIdentity", "CiliumEndpoint")


@dataclass(frozen=True)
class Rendered:
    revision: str
    objects: list[Object]
    excluded: list[Object]


class Sources:
    """The chart and Git repositories on the lab's network, and the programs that read them."""

    def __init__(self, home: Path, git_stand_in: str = "") -> None:
        """`git_stand_in` is the URL of a repository whose HEAD stands for every revision of every other."""
        self.home = home
        self.git_stand_in = git_stand_in

    async def fetch(self, url: str) -> bytes:
        host = require_loopback(url)
        try:
            async with aiohttp.ClientSession() as session, session.get(url, allow_redirects=False) as response:
                if response.status != 200:
                    raise KubeError(f"the repository answered {response.status} for {urlsplit(url).path}")
                return await response.read()
        except aiohttp.ClientError as error:
            raise KubeError(f"the repository at {host} did not answer") from error

    async def git_status(self, url: str, authorization: str) -> int:
        """Return the HTTP status with which the host answers a Git client's first request."""
        host, headers = require_loopback(url), {"Authorization": authorization} if authorization else {}
        references = f"{url.rstrip('/')}/info/refs?service=git-upload-pack"
        try:
            async with aiohttp.ClientSession(headers=headers) as session:
                return (await session.get(references, allow_redirects=False)).status
        except aiohttp.ClientError as error:
            raise KubeError(f"the repository at {host} did not answer") from error

    def repository(self, url: str) -> str:
        """Return what git is to clone."""
        require_loopback(url)
        return url

    async def run(self, program: str, arguments: list[str]) -> str:
        return await programs.run(program, arguments, self.home)


async def render(api: Api, application: Object, source: Object, sources: Sources) -> Rendered:
    if not source.get("chart"):
        raise KubeError("the lab renders only a single source that is a Helm chart or a folder of manifests")
    return rendered(source["targetRevision"], await _template(api, application, source, sources))


def rendered(revision: str, objects: list[Object]) -> Rendered:
    excluded = [obj for obj in objects if obj["kind"] in _EXCLUDED_KINDS]
    return Rendered(revision, [obj for obj in objects if obj not in excluded], excluded)


async def served_apis(api: Api) -> list[str]:
    """Each API, and each kind that a CRD adds to one."""
    groups = (await api.request("GET", "/apis"))["groups"]
    served = [version["groupVersion"] for group in groups for version in group["versions"]]
    for spec in (crd["spec"] for crd in (await api.request("GET", CRDS.path()))["items"]):
        served += [f"{spec['group']}/{each['name']}/{spec['names']['kind']}" for each in spec["versions"]]
    return served


async def _template(api: Api, application: Object, source: Object, sources: Sources) -> list[Object]:
    helm = source.get("helm") or {}
    options: dict[str, object] = {
        "namespace": dig(application, "spec", "destination", "namespace", default="default"),
        "kube-version": helm.get("kubeVersion") or (await api.request("GET", "/version"))["gitVersion"],
        "api-versions": ",".join(helm.get("apiVersions") or await served_apis(api)),
        "include-crds": str(not helm.get("skipCrds")).lower(),
    }
    parameters = [
        f"--set{'-string' if each.get('forceString') else ''}={each['name']}={each.get('value', '')}"
        for each in helm.get("parameters", [])
    ]
    with tempfile.TemporaryDirectory(dir=sources.home) as folder:
        chart, values = Path(folder, "chart.tgz"), Path(folder, "values.yaml")
        chart.write_bytes(await _download(source, sources))
        values.write_text(json.dumps(helm["valuesObject"]) if "valuesObject" in helm else helm.get("values", ""))
        release = helm.get("releaseName") or name_of(application)
        arguments = ["template", *programs.flags(options | {"values": values}), *parameters, "--", release, str(chart)]
        return parse_objects(await sources.run("helm", arguments))


async def _download(source: Object, sources: Sources) -> bytes:
    repository = source["repoURL"].rstrip("/") + "/"
    index = yaml.load(await sources.fetch(repository + "index.yaml"), yaml.CSafeLoader)
    for entry in dig(index, "entries", source["chart"], default=[]):
        if entry["version"] == source.get("targetRevision"):
            return await sources.fetch(urljoin(repository, entry["urls"][0]))
    raise KubeError(f'chart "{source["chart"]}" version "{source.get("targetRevision")}" not found in the repository')


def require_loopback(url: str) -> str:
    host = urlsplit(url).hostname or ""
    if not _is_loopback(host):
        raise KubeError(f"the lab reaches no repository outside its loopback network, such as {host or 'this one'}")
    return host


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
