"""Updating the objects that Talos has created from a manifest, and waiting for their pods."""

from collections.abc import Iterable, Iterator

from ..._base.errors import Problem
from ..._base.workloads import WORKLOAD_KINDS, count_excused, rollout_blocker
from ..._base.yaml_text import Document
from ..._clients.kubernetes import NODE, ApiError, Kubernetes
from ..session import Session

MANAGER = "talos"
# `talosctl upgrade-k8s` writes what Talos has rendered too.
TALOS_MANAGERS = (MANAGER, "talosctl")


def apply_change(session: Session, name: str, live: Document, wanted: Document, *, source: str) -> bool:
    """Return whether the object took the change. If it did not, warn that the change of `source` misses it."""
    try:
        _merge_talos_owners(session.kubernetes, live, wanted)
        session.kubernetes.apply(wanted, manager=MANAGER, force=False)
    except ApiError as error:
        # Someone else has set one of its fields since, or the field cannot be changed.
        if error.status not in (409, 422):
            raise
        session.warn(Problem(name, f"{source}'s change does not reach it: {error}"))
        return False
    return True


def _merge_talos_owners(kubernetes: Kubernetes, live: Document, wanted: Document) -> None:
    """Up to 1.12 Talos creates and updates where later ones apply. An apply neither changes nor drops such fields."""
    owners = live["metadata"].get("managedFields", [])
    own = [each for each in owners if each["manager"] in TALOS_MANAGERS]
    if not own:
        return
    applied = (each for each in own if (each["manager"], each["operation"]) == (MANAGER, "Apply"))
    kept = next(applied, {**own[0], "manager": MANAGER, "operation": "Apply"})
    if own != [kept]:
        others = [each for each in owners if each not in own]
        kubernetes.merge(*kubernetes.locate(wanted), {"metadata": {"managedFields": [kept, *others]}})


def rollout_blockers(kubernetes: Kubernetes, objects: Iterable[Document]) -> Iterator[str]:
    down = count_excused(kubernetes.find(NODE))
    for each in objects:
        if each["kind"] in WORKLOAD_KINDS:
            live = kubernetes.get(*kubernetes.locate(each))
            if live and (blocker := rollout_blocker(live, nodes_down=down)):
                yield blocker
