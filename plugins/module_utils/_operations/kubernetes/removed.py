"""What the cluster still uses of all that the next Kubernetes version has removed."""

import re
from collections.abc import Iterable, Iterator

from ..._base.compatibility.removals import STORED_RESOURCES
from ..._base.errors import Problem, Unreadable, name_some
from ..._base.versions import Minor, Version
from ..._clients.kubernetes import Kind, Kubernetes
from ..._cluster.configure.plan import NodePlan
from ..._cluster.session import Session
from ..._config.kubernetes.removed_settings import removed_settings
from ..._config.patches.origins import origins_of
from ..._inventory.cluster import Node

DEPRECATED_API = re.compile(r"^apiserver_requested_deprecated_apis\{(.*)\} 1$", re.MULTILINE)


def removed_setting_problems(plans: Iterable[NodePlan], target: Version) -> Iterator[Problem]:
    """A node gets its rendered config together with the new version, so what it runs now does not count."""
    for plan in plans:
        for path, problem in removed_settings(plan.rendered.config, target):
            sources = [origin.source for origin in origins_of(path, plan.rendered.patches)]
            yield Problem(": ".join([*sources, problem.subject]), problem.cause, problem.remedy, (plan.node.name,))


def stored_object_problems(kubernetes: Kubernetes, running: Version, target: Version) -> Iterator[Problem]:
    """`running` is the oldest API server's version."""
    removed = [name for name, since in STORED_RESOURCES.items() if running.series < since <= target.series]
    if not removed:
        return
    groups = kubernetes.request("GET", "/apis")["groups"]
    served = {version["groupVersion"] for group in groups for version in group["versions"]}
    for name in removed:
        api_version, _, plural = name.rpartition("/")
        if api_version in served and (objects := _names(kubernetes, Kind(api_version, plural))):
            cause = f"Kubernetes {target.series} cannot read its stored objects: {name_some(objects)}"
            yield Problem(f"API {name}", cause, "Stop whatever creates them, and delete them with kubectl.")


def _names(kubernetes: Kubernetes, kind: Kind) -> list[str]:
    """A feature gate can leave one resource of a served API version out."""
    resources = kubernetes.request("GET", f"/apis/{kind.api_version}")["resources"]
    if not any(each["name"] == kind.plural for each in resources):
        return []
    found = (each["metadata"] for page in kubernetes.pages(kind) for each in page)
    return ["/".join(filter(None, (each.get("namespace"), each["name"]))) for each in found]


def deprecated_api_warnings(session: Session, controlplanes: Iterable[Node]) -> Iterator[Problem]:
    """An API server counts only the requests that it has had itself since it started, so each one is asked."""
    for node in controlplanes:
        try:
            metrics = session.kubernetes.text_from(session.api_servers.url(node), "/metrics")
        except Unreadable as error:
            yield Problem("the API server", f"it cannot be asked about deprecated APIs: {error}").on(node.name)
            continue
        yield from (each.on(node.name) for each in removed_api_warnings(metrics, session.settings.kubernetes_version))


def removed_api_warnings(metrics: str, target: Version) -> Iterator[Problem]:
    for listed in DEPRECATED_API.findall(metrics):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', listed))
        release = labels.get("removed_release")
        if release and Minor(*map(int, release.split("."))) <= target.series:
            api = "/".join(filter(None, (labels.get(key) for key in ("group", "version", "resource"))))
            cause = f"a client still uses it, and Kubernetes {release} removes it"
            yield Problem(f"API {api}", cause, "The API server's audit log names the client.")
