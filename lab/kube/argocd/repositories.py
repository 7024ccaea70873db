"""How Argo CD finds the credential for a Git URL, after `util/db` of its source."""

import re

from lab.kube import git_client
from lab.kube.api import Api, Resource
from lab.kube.objects import Object, labels_of, namespace_of
from lab.kube.render import Rendered, Sources, rendered
from lab.seam import KubeError

_SECRETS = Resource("v1", "secrets")
_SSH_URL = re.compile(r"(ssh://)?([^/:]*?)@[^@]+")
_CREDENTIAL_KEYS = ("username", "password", "bearerToken", "sshPrivateKey", "tlsClientCertData", "githubAppPrivateKey")


def _normalize(url: str) -> str:
    url = url.strip().lower()
    if _SSH_URL.fullmatch(url) and not url.startswith("ssh://"):
        url = url.replace(":", "/", 1)
    return url.removesuffix(".git").removeprefix("ssh://")


async def _authorization(api: Api, application: Object, url: str) -> str:
    """A repository of the Application's project wins over one of no project. The longest template fills the gap."""
    secrets = (await api.request("GET", _SECRETS.path(namespace_of(application))))["items"]

    def of_type(name: str) -> list[dict[str, str]]:
        found = (each for each in secrets if labels_of(each).get("argocd.argoproj.io/secret-type") == name)
        return list(map(git_client.secret_values, found))

    same = [each for each in of_type("repository") if _normalize(each.get("url", "")) == _normalize(url)]
    projects = (application["spec"].get("project"), "")
    login = next((each for project in projects for each in same if each.get("project", "") == project), {})
    if not any(map(login.get, _CREDENTIAL_KEYS)):
        templates = {_normalize(each.get("url", "")): each for each in of_type("repo-creds")}
        prefixes = [prefix for prefix in templates if prefix and _normalize(url).startswith(prefix)]
        login = templates[max(prefixes, key=len)] if prefixes else {}
    if login.get("bearerToken"):
        return f"Bearer {login['bearerToken']}"
    if login.get("password"):
        return git_client.basic(login.get("username") or "x-access-token", login["password"])
    return ""


async def render_folder(api: Api, application: Object, source: Object, sources: Sources) -> Rendered:
    url, revision = source["repoURL"], source.get("targetRevision") or "HEAD"
    authorization = await _authorization(api, application, url)
    try:
        return rendered(*await git_client.read_folder(sources, url, revision, source["path"], authorization))
    except (git_client.TransportError, git_client.EmptyRepository) as error:
        raise KubeError(f"failed to list refs: {error}") from None
    except git_client.UnknownRevision:
        raise KubeError(f"unable to resolve '{revision}' to a commit SHA") from None
    except git_client.MissingPath:
        raise KubeError(f"{source['path']}: app path does not exist") from None
