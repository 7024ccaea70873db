"""Applying the manifests of the CNI's own folder: the CRDs before the CNI, and the rest once it serves their kinds."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from ...._base import clock
from ...._base.commands import again
from ...._base.errors import DeadlineExpired, Problem, Refusal, certain, collecting, refuse_if_any
from ...._base.references import Reference
from ...._base.text import decode, is_vaulted, paths_below
from ...._base.workloads import is_ready
from ...._base.yaml_text import Document, dig
from ...._clients.kubernetes import CRD, POD, ApiError, Kubernetes
from ...._cluster import objects
from ...._cluster.releases import other_owner
from ...._cluster.session import Session
from ...._config.kubernetes.objects import content, difference_lines
from ...._config.kubernetes.user_objects import DEFINITION, FIRST, by_place, defined_kinds, load_documents, objects_in
from ...._config.secret_values import named_values
from ...._contracts.release import HelmRelease
from . import talos_manifests
from .state import CniState, Outcome, ownership, wait_for_rollout, wanted_objects, wanted_release

# On the record: what the folder held last time, so that what has left it can go.
APPLIED = "bronze.talos/cni-own-objects"
ADDRESS_TIMEOUT = 20
LEFT = f"Check their apiVersion and kind, and the operator's log. The CNI runs; run {again('site')}."


def own_changes(session: Session, annotations: Mapping[str, str]) -> list[str]:
    own = read_own_objects(session).values()
    gone = (f"{each}: it has left the folder, and is deleted" for each in _dropped(session, annotations, own))
    return [*(line for each in own for line in _differences(session.kubernetes, each)), *gone]


def apply_definitions(session: Session) -> Outcome:
    own = read_own_objects(session)
    return _apply(session, {place: each for place, each in own.items() if each["kind"] == DEFINITION})


def apply_objects(session: Session, state: CniState) -> Outcome:
    own, release = read_own_objects(session), wanted_release(session, state.inputs)
    if not isinstance(release, HelmRelease):
        return Outcome()
    refuse_if_any(session.network.object_problems(release, own))
    is_ours = not ownership(session, state).by_other
    restarted = is_ours and _restart_outdated_operators(session, release)
    outcome, dropped = _apply(session, own), _dropped(session, state.annotations, own.values())
    if not session.check_mode:
        objects.delete(session.kubernetes, dropped)
        session.records.annotate(APPLIED, json.dumps(sorted(map(Reference.of, own.values()))) if own else None)
    if is_ours and not session.check_mode:
        _await_addresses(session, state, is_likely=outcome.changed)
    differences = (*outcome.differences, *(f"{each}: it is deleted" for each in dropped))
    return Outcome(restarted or outcome.changed or bool(dropped), outcome.deferred, differences)


def _apply(session: Session, own: Mapping[str, Document]) -> Outcome:
    kubernetes, written, deferred, differences = session.kubernetes, [], [], list[str]()
    for place, wanted in own.items():
        if not session.check_mode:
            _await_kind(session, place, wanted["apiVersion"], wanted["kind"])
        live, lines = objects.live_object(kubernetes, wanted), _differences(kubernetes, wanted)
        differences += lines
        if session.gitops.owns(live):
            talos_manifests.release_fields(session, [Reference.of(wanted)])
        if lines and (owner := other_owner(session.gitops, live)):
            deferred.append(f"{owner} owns {Reference.of(wanted)}. Commit the export, or change it there")
        elif lines:
            written.append(wanted)
            if not session.check_mode:
                _write(kubernetes, place, wanted)
    if not session.check_mode:
        for kind in defined_kinds(written):
            _await_kind(session, "a new CRD", *kind)
    return Outcome(bool(written), tuple(deferred), tuple(differences))


def _await_kind(session: Session, what: str, api_version: str, kind: str) -> None:
    blocker = f"the API does not serve {kind} as {api_version}"
    session.wait(what, lambda: None if session.kubernetes.serves(api_version, kind) else blocker, left=LEFT)


def _write(kubernetes: Kubernetes, place: str, wanted: Document) -> None:
    # Otherwise it would land in one namespace from here, and in another from Git.
    if kubernetes.locate(wanted)[2] and "namespace" not in wanted["metadata"]:
        raise Refusal(Problem(place, "it names no namespace", "Give it metadata.namespace."))
    try:
        kubernetes.apply(wanted)
    except ApiError as error:
        raise Refusal(Problem(place, str(error))) from None


def _differences(kubernetes: Kubernetes, wanted: Document) -> list[str]:
    reference, live = Reference.of(wanted), objects.live_object(kubernetes, wanted)
    try:
        predicted = kubernetes.apply(wanted, dry_run=True)
    except ApiError as error:
        # Its kind or its namespace may be yet to come.
        return [f"{reference}: {'it is missing' if error.status == 404 else error}"]
    return difference_lines(reference, content(live), content(predicted)) if live else [f"{reference}: it is missing"]


def _dropped(session: Session, annotations: Mapping[str, str], own: Iterable[Document]) -> list[Reference]:
    """A CRD or a namespace would take others' objects along, and what Git has adopted is Git's to prune."""
    current = {Reference.of(each).identity for each in own}
    known = (Reference(*each) for each in json.loads(annotations.get(APPLIED, "[]")))
    gone = (each for each in known if each.identity not in current and each.kind not in FIRST)
    found = {each: objects.live_object(session.kubernetes, each.stub) for each in gone}
    return [each for each, live in found.items() if live and not other_owner(session.gitops, live)]


def outdated_operators(session: Session, release: HelmRelease) -> list[Document]:
    """Return the operator's pods that started before a CRD which they look for only once."""
    kubernetes, agent = session.kubernetes, certain(session.network.agent)
    definitions = [kubernetes.get(CRD, name) for name in session.network.read_at_start(release)]
    if not definitions or not all(definitions):
        return []
    newest = max(dig(each, "metadata", "creationTimestamp") for each in definitions)
    pods = filter(is_ready, kubernetes.find(POD, agent.namespace, labels=agent.operator_pods))
    started = ("state", "running", "startedAt")
    return [pod for pod in pods if dig(pod["status"]["containerStatuses"][0], *started) <= newest]


def _restart_outdated_operators(session: Session, release: HelmRelease) -> bool:
    if (pods := outdated_operators(session, release)) and not session.check_mode:
        # These times are in whole seconds, and the new pods must be seen to be younger.
        clock.sleep(1)
        for pod in pods:
            session.kubernetes.delete(POD, pod["metadata"]["name"], pod["metadata"]["namespace"])
        wait_for_rollout(session, LEFT)
    return bool(pods)


def _await_addresses(session: Session, state: CniState, *, is_likely: bool) -> None:
    services = [each for each in wanted_objects(session, state.inputs) if dig(each, "spec", "type") == "LoadBalancer"]

    def waiting() -> Iterator[str]:
        for each in filter(None, (objects.live_object(session.kubernetes, service) for service in services)):
            if not dig(each, "status", "loadBalancer", "ingress"):
                yield f"Service {each['metadata']['namespace']}/{each['metadata']['name']}"

    if is_likely:
        with suppress(DeadlineExpired):
            session.wait("addresses", waiting, timeout=min(ADDRESS_TIMEOUT, session.settings.wait_timeout))
    remedy = f"Put an address pool in the folder {session.network.folder}/."
    session.warn_all(Problem(name, "it has no address", remedy) for name in waiting())


def read_own_objects(session: Session, vaulted: list[str] | None = None) -> dict[str, Document]:
    """Return the objects in the CNI's own folder, by file and name. No cluster is asked.

    With `vaulted`, a file that Ansible Vault has encrypted is added to that list, and is not opened.
    """
    if session.network.folder is None:
        return {}
    root, problems = session.cluster.folder.root, list[Problem]()
    files = (path.relative_to(root) for path in paths_below(root / session.network.folder))
    paths = sorted(path for path in files if path.suffix.lower() in (".yaml", ".yml"))
    found: list[tuple[str, Document]] = []
    for path in paths:
        if any(part.startswith(".") for part in path.parts):
            continue
        if vaulted is not None and is_vaulted(root / path):
            vaulted.append(str(path))
            continue
        with collecting(problems):
            found += ((str(path), each) for each in _objects_in(session, root, path))
    refuse_if_any(problems)
    return by_place(found)


def _objects_in(session: Session, root: Path, path: Path) -> Iterator[Document]:
    documents = load_documents(decode(session.controller.read(root / path), str(path)), str(path))
    if any(dig(document, "sops") for document in documents):
        cause = "it is encrypted with SOPS, and this folder is applied and exported as it is"
        raise Refusal(Problem(str(path), cause, "Keep it with your other encrypted manifests, or in bootstrap/."))
    if is_vaulted(root / path):
        session.redactor.learn_encrypted(str(root / path), named_values(documents))
    for each in objects_in(documents, str(path)):
        if each["kind"] == "Secret":
            session.redactor.learn(each)
        yield each
