"""Reading the record of a cluster that may be in any step of a rotation, with whichever bundle it still accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..._base.errors import Problem, Refusal, Unreachable, Unreadable
from ..._base.yaml_text import dig
from ..._clients.kubernetes import CONFIG_MAP, ApiError, read_unverified
from ..._cluster.bundles.check import FINGERPRINT, read_configs
from ..._cluster.record.format import NAME, NAMESPACE, Journal, Record
from ..._cluster.record.journal import ROTATION
from ..._cluster.session import Session
from ..._talos.bundle import Bundle, secrets_in_use
from .progress import RUN_AGAIN, Progress

UNAUTHORIZED = 401
RECORD_PATH = CONFIG_MAP.path(NAME, NAMESPACE)
KUBERNETES_CA = ("certs", "k8s")


@dataclass(frozen=True)
class Recorded:
    journal: Journal
    fingerprint: str | None


def candidates(session: Session) -> list[Bundle]:
    """Return the secrets bundles that the cluster may run with, except those that a rotation has voided."""
    folder, problems = session.cluster.folder, list[Problem]()
    folders = [folder, folder.incoming, folder.outgoing, *folder.issued[:1]]
    found = session.stored_bundles.readable((path for each in folders for path in each.secrets_files), problems)
    by_fingerprint: dict[str, Bundle] = {}
    for bundle in found:
        by_fingerprint.setdefault(bundle.fingerprint, bundle)
    if not by_fingerprint and problems:
        raise Refusal(*problems)
    return list(by_fingerprint.values()) or [session.bundle]


def read_recorded(session: Session, bundles: Sequence[Bundle]) -> Recorded | None:
    """The session keeps the credentials that got in. Return None if the API is down and no rotation began here."""

    def look() -> Recorded:
        annotations = _annotations(session, bundles)
        return Recorded(session.records.journal(), annotations.get(FINGERPRINT))

    if session.cluster.folder.is_rotating:
        # A killed run may have left the only API server in a restart.
        return session.read_with_retries("the Kubernetes API", look, left=RUN_AGAIN)
    try:
        return look()
    except Unreadable:
        return None


def _annotations(session: Session, bundles: Sequence[Bundle]) -> dict[str, str]:
    failure: Unreadable | None = None
    is_rejected = False
    for bundle, trusted in _attempts(session, bundles):
        session.use_bundle(bundle, trusted)
        try:
            return session.records.annotations()
        except Unreachable as error:
            failure = failure or error
        except ApiError as error:
            if error.status != UNAUTHORIZED:
                raise
            is_rejected = True
    if is_rejected or failure is None:
        cause = "the Kubernetes API accepts none of the bundles in this folder, so they are older than the cluster's"
        raise Refusal(Problem(str(session.cluster.folder.root), cause, "Get the new bundle from whoever made it."))
    raise failure


def _attempts(session: Session, bundles: Sequence[Bundle]) -> Iterator[tuple[Bundle, list[Bundle]]]:
    """Yield each bundle to sign in with, and the bundles whose CAs to trust. Later attempts are for a lost bundle."""
    trusted = list(bundles)
    yield from ((bundle, trusted) for bundle in bundles)
    if vouched_for := _lost_bundles(session, bundles):
        trusted = [*trusted, *vouched_for]
        yield from ((bundle, trusted) for bundle in bundles)
    # The API may have dropped every CA at hand. A control plane that still lets us in has the key of the new one.
    for bundle in bundles:
        session.use_bundle(bundle, trusted)
        for config in read_configs(session.talos, session.cluster.controlplanes).values():
            pair = secrets_in_use(config).get(KUBERNETES_CA)
            if dig(pair, "key"):
                live = Bundle({**bundle.data, "certs": {**bundle.data["certs"], "k8s": pair}}, bundle.source)
                session.redactor.learn(live.data)
                yield live, [*trusted, live]


def _lost_bundles(session: Session, bundles: Sequence[Bundle]) -> list[Bundle]:
    """A server may show a certificate from a CA that was lost. The record has that CA, signed for the other bundle."""
    servers = [session.settings.endpoint, *session.api_servers.urls()]
    for bundle in bundles:
        session.use_bundle(bundle, bundles)
        record = read_unverified(session.transport, servers, session.kubernetes_identity, RECORD_PATH)
        if record and (saved := Record.from_config_map(record).journal.get(ROTATION)):
            progress = Progress.model_validate(saved)
            signed = [each for each in (progress.old, progress.new) if each and each.is_signed_for(bundle)]
            return [each.as_bundle(bundle) for each in signed]
    return []


def current_bundle(session: Session, fingerprint: str | None, at_hand: list[Bundle]) -> Bundle:
    """Return the bundle that the cluster runs with, when no rotation is unfinished."""
    configs = read_configs(session.talos, session.cluster.controlplanes)
    for bundle in at_hand:
        session.use_bundle(bundle, at_hand)
        configs = configs or read_configs(session.talos, session.cluster.controlplanes)
    if not (configs or fingerprint):
        cause = "no control plane accepts any of the bundles in this folder, so they are older than the cluster's"
        raise Refusal(Problem(str(session.cluster.folder.root), cause, "Get the new bundle from whoever made it."))
    problems = {bundle.fingerprint: session.bundle_check.problem(bundle, fingerprint, configs) for bundle in at_hand}
    for bundle in at_hand:
        if not problems[bundle.fingerprint]:
            return bundle
    raise Refusal(next(filter(None, problems.values())))
