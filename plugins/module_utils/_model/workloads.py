"""Whether Kubernetes objects are ready, judged from their status."""

from .yaml_text import Document, dig


def condition(resource: Document | None, name: str) -> Document:
    conditions = dig(resource, "status", "conditions", default=[])
    return next((each for each in conditions if each["type"] == name), {})


def is_ready(resource: Document | None) -> bool:
    """For a Node or a Pod."""
    return condition(resource, "Ready").get("status") == "True" and not dig(resource, "metadata", "deletionTimestamp")


def node_blocker(name: str, node: Document | None) -> str | None:
    if node is None:
        return f"{name} has not registered"
    reason = condition(node, "Ready").get("message", "no reason given")
    return None if is_ready(node) else f"{name} is not Ready ({reason})"
