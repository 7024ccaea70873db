"""Reading a live Application: who owns it, and whether its status is about the spec that it has now."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from ..._base import yaml_text
from ..._base.references import Reference
from ..._base.yaml_text import Document, dig, merged
from ..._cluster.releases import OUR_LABEL
from .application import THIS_CLUSTER

MANAGER = "argocd-controller"
TRACKING = "argocd.argoproj.io/tracking-id"
# What Argo CD, in each of its tracking modes, and Flux put on the objects that they apply.
GIT_KEYS = (TRACKING, "argocd.argoproj.io/instance", "app.kubernetes.io/instance", "kustomize.toolkit.fluxcd.io/name")
ERROR_CONDITIONS = ("ComparisonError", "InvalidSpecError", "SyncError", "UnknownError")
EXCLUDED = re.compile(r"Resource \S*/(\w+) (\S+) is excluded")
# A sync says so, without limit, before a chart's post-install hook. Group, kind and name follow.
AWAITS_HEALTH = "waiting for healthy state of "


def is_ours(live: Document) -> bool:
    """An Application is not ours if somebody else created it, or once a root Application has adopted it."""
    metadata = live["metadata"]
    keys = {**metadata.get("labels", {}), **metadata.get("annotations", {})}
    is_claimed = bool(metadata.get("ownerReferences")) or any(key in keys for key in GIT_KEYS)
    return OUR_LABEL.items() <= keys.items() and not is_claimed


def as_stored(value: Any, in_values: bool = False) -> Any:
    """Drop what Argo CD loses on the way to its status: nulls, and outside Helm values all that is empty."""
    if isinstance(value, list):
        return [as_stored(each, in_values) for each in value]
    if not isinstance(value, dict):
        return value
    stored = {key: as_stored(each, in_values or key == "valuesObject") for key, each in value.items()}
    return {key: each for key, each in stored.items() if each or (in_values and each not in (None, {}))}


def meaning(source: Document | None) -> Document:
    """Return the source with its Helm values parsed, whichever form they have. A null among them counts."""
    helm = dict(dig(source, "helm", default={}))
    given, text = helm.pop("valuesObject", None), helm.pop("values", "")
    try:
        values = given or yaml_text.load(text)
    except yaml.YAMLError:
        values = text
    rest = as_stored({**(source or {}), "helm": helm})
    return merged(rest, {"helm": {"values": json.loads(json.dumps(values))}}) if values else rest


def is_compared(live: Document) -> bool:
    """An Application has no observedGeneration, so after an edit its status goes on describing the old spec."""
    compared_to = dig(live, "status", "sync", "comparedTo", default={})
    return all(
        as_stored(compared_to.get(part) or {}) == as_stored(live["spec"].get(part) or {})
        for part in ("source", "sources", "destination")
    )


def leftovers(live: Document) -> list[Document]:
    """Return the objects that only an earlier spec rendered. A hook looks the same, but may still be running."""
    # While it cannot render, Argo CD marks every object so.
    is_known = dig(live, "status", "sync", "status") != "Unknown"
    resources = dig(live, "status", "resources", default=[]) if is_known else []
    return [each for each in resources if each.get("requiresPruning") and not each.get("hook")]


def sync_blockers(live: Document | None, *, need_health: bool = True) -> Iterator[str]:
    """Block until the Application is Synced and Healthy for this spec. Objects that await pruning do not count."""
    if live is None:
        yield "it does not exist"
        return
    status = live.get("status", {})
    yield from _errors(live)
    if not is_compared(live):
        yield "Argo CD has not compared this spec yet"
        return
    message = dig(status, "operationState", "message", default="just started")
    awaits_address = message.startswith(f"{AWAITS_HEALTH}/Service/") and not hangs_on_another_source(live)
    if live.get("operation") and (need_health or not awaits_address):
        yield f"a sync is running ({message})"
    if not _is_synced(status):
        yield f"it is {dig(status, 'sync', 'status') or 'Unknown'}"
    if (health := dig(status, "health", "status", default="Unknown")) != "Healthy" and need_health:
        yield f"its health is {health}"


def stuck_reasons(live: Document) -> Iterator[str]:
    """Say why the cluster may not have this spec, and will not get it without help."""
    yield from _sync_failures(live)
    if is_compared(live) and not (_is_synced(live["status"]) or syncs_by_itself(live) or live.get("operation")):
        yield "it is not Synced, and does not sync by itself"


def failures(live: Document) -> Iterator[str]:
    """An Application that only waits for somebody to sync it does not fail."""
    reasons = list(_sync_failures(live))
    if not reasons and has_given_up(live):
        reasons.append(f"its sync has failed: {dig(live, 'status', 'operationState', 'message')}")
    yield from reasons
    if dig(live, "status", "health", "status") == "Degraded":
        yield "its health is Degraded"


def _sync_failures(live: Document) -> Iterator[str]:
    yield from _errors(live)
    if live.get("operation") and dig(live, "status", "operationState", "retryCount"):
        yield f"its sync keeps failing: {dig(live, 'status', 'operationState', 'message')}"
    elif hangs_on_another_source(live):
        yield f"the sync of an earlier spec does not end: {dig(live, 'status', 'operationState', 'message')}"


def _errors(live: Document) -> Iterator[str]:
    """Argo CD never compares a spec that it finds invalid. Any other error may be about the spec before."""
    kinds = ERROR_CONDITIONS if is_compared(live) else ("InvalidSpecError",)
    conditions = dig(live, "status", "conditions", default=[])
    return (f"{each['type']}: {each.get('message', '')}" for each in conditions if each["type"] in kinds)


def _is_synced(status: Document) -> bool:
    behind = [each for each in status.get("resources", []) if each.get("status") == "OutOfSync"]
    only_awaits_pruning = bool(behind) and all(each.get("requiresPruning") for each in behind)
    sync = dig(status, "sync", "status")
    return bool(sync == "Synced" or (sync == "OutOfSync" and only_awaits_pruning))


def is_catching_up(live: Document) -> bool:
    """Whether a change is still on its way. A repository that is merely out of reach is none."""
    is_known = dig(live, "status", "sync", "status") != "Unknown"
    return not is_compared(live) or (is_known and any(sync_blockers(live, need_health=False)))


def is_tracked(manifest: Document | None) -> bool:
    """Whether Argo CD has applied this object, in whichever mode it tracks."""
    managers = {each["manager"] for each in dig(manifest, "metadata", "managedFields", default=[])}
    return MANAGER in managers or TRACKING in dig(manifest, "metadata", "annotations", default={})


def is_for_this_cluster(live: Document) -> bool:
    destination = live["spec"].get("destination", {})
    return str(destination.get("server")).startswith(THIS_CLUSTER) or destination.get("name") == "in-cluster"


def installs_chart(live: Document, chart: str) -> bool:
    sources = [live["spec"].get("source") or {}, *live["spec"].get("sources", [])]
    return is_for_this_cluster(live) and any(source.get("chart") == chart for source in sources)


def syncs_by_itself(live: Document) -> bool:
    automated = dig(live, "spec", "syncPolicy", "automated")
    return automated is not None and automated.get("enabled") is not False


def has_given_up(live: Document) -> bool:
    """Argo CD does not try again by itself once the sync of a spec has failed."""
    has_failed = dig(live, "status", "operationState", "phase") in ("Failed", "Error")
    is_behind = is_compared(live) and dig(live, "status", "sync", "status") == "OutOfSync"
    return has_failed and is_behind and not live.get("operation")


def reference_of(resource: Document) -> Reference:
    """Convert an entry of an Application's status."""
    api_version = f"{resource.get('group', '')}/{resource['version']}".lstrip("/")
    return Reference(api_version, resource["kind"], resource.get("namespace", ""), resource["name"])


def hangs_on_another_source(live: Document) -> bool:
    """A sync keeps its own source, whatever the spec says by then, while it is retried or waits for health."""
    state = dig(live, "status", "operationState", default={})
    source = dig(state, "operation", "sync", "source") or dig(state, "syncResult", "source")
    hangs = state.get("phase") == "Running" and (state.get("retryCount") or AWAITS_HEALTH in state.get("message", ""))
    return bool(hangs and source) and as_stored(source) != as_stored(live["spec"].get("source"))


def excluded(live: Document | None) -> list[tuple[str, str]]:
    conditions = dig(live, "status", "conditions", default=[])
    messages = (each["message"] for each in conditions if each["type"] == "ExcludedResourceWarning")
    return [found for message in messages for found in EXCLUDED.findall(message)]
