"""What an Application's sync policy calls for."""

from lab.kube.argocd.compare import Item
from lab.kube.objects import Object, dig, group_of, name_of

_RETRIES = 5


def automatic_sync(application: Object, revision: str, items: list[Item]) -> tuple[Object | None, Object | None]:
    """The operation that the sync policy calls for, or else the condition that says why there is none."""
    policy, source = application["spec"].get("syncPolicy") or {}, application["spec"]["source"]
    automated = policy.get("automated")
    if automated is None or automated.get("enabled") is False or application.get("operation"):
        return None, None
    if all(item.synced or not (item.wanted or automated.get("prune")) for item in items):
        return None, None
    request = {
        "source": source,
        "revision": revision,
        "prune": bool(automated.get("prune")),
        "syncOptions": policy.get("syncOptions", []),
    }
    last = dig(application, "status", "operationState", default={})
    if (dig(last, "syncResult", "source"), dig(last, "syncResult", "revision")) == (source, revision):
        if last["phase"] != "Succeeded":
            return None, {"type": "SyncError", "message": f"Failed last sync attempt: {last.get('message')}"}
        if not automated.get("selfHeal"):
            return None, None
        behind = (item.either for item in items if not item.synced)
        request["resources"] = [
            {"group": group_of(each), "kind": each["kind"], "name": name_of(each)} for each in behind
        ]
    return {
        "initiatedBy": {"automated": True},
        "sync": request,
        "retry": policy.get("retry", {"limit": _RETRIES}),
    }, None
