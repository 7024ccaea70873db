"""The root GitRepository and Kustomization in the cluster, and the Secret with which Flux reads the repository."""

from collections.abc import Iterable, Iterator, Mapping

from ..._base.errors import Problem, Refusal
from ..._base.yaml_text import Document, dig, merged
from ..._cluster.bootstrap_folder import FOLDER, absent_files, read_bootstrap
from ..._cluster.objects import live_object
from ..._cluster.releases import OUR_LABEL
from ..._cluster.session import Session
from ..._config.kubernetes.secrets import is_secret
from ..._contracts.gitops import RootState
from . import status
from .ownership import reduced_apply
from .release import REQUESTED
from .resources import root_resources
from .variables import FluxVariables

# The name that `flux bootstrap` gives it.
USUAL_NAME = "flux-system"
SSH_KEYS, HTTP_KEYS = ("identity",), ("password", "bearerToken", "githubAppPrivateKey")
# The Kustomization says so until it has seen the GitRepository's first artifact.
AWAITS_SOURCE = "artifact not found"


def git_secret(session: Session) -> str | None:
    """Return the name for the root's `secretRef`.

    A password may as well be a chart repository's, and must not be sent to the Git host. So the name has to tell.
    """
    variables, url = FluxVariables.of(session.settings), session.settings.gitops_repo
    if variables.flux_git_secret or url is None:
        return variables.flux_git_secret
    logins = (each for each in read_bootstrap(session).values() if _is_login(each, url, variables.flux_namespace))
    names = [each["metadata"]["name"] for each in logins]
    if not url.startswith("ssh://") or len(names) > 1:
        names = [name for name in names if name == USUAL_NAME or "git" in name]
    if len(names) > 1:
        cause = f"each of {', '.join(names)} in {FOLDER}/ could be the credential for {url}"
        raise Refusal(Problem("talos_flux_git_secret", cause, "Name one."))
    if not names and (absent := list(absent_files(session.cluster))):
        cause = "without that file, the exported root might lose its credential"
        raise Refusal(*absent, Problem("talos_flux_git_secret", cause, "Or set this to the name of the Secret."))
    return next(iter(names), None)


def _is_login(manifest: Document, url: str, namespace: str) -> bool:
    keys = SSH_KEYS if url.startswith("ssh://") else HTTP_KEYS
    is_in_place = is_secret(manifest) and manifest["metadata"].get("namespace") == namespace
    return is_in_place and any(key in dig(manifest, "data", default={}) for key in keys)


class RootKustomization:
    def __init__(self, session: Session, secret: str | None) -> None:
        self._session, self._secret = session, secret
        self._wanted = root_resources(session.cluster, self._secret)
        self._url, self._namespace = self._wanted[0]["spec"]["url"], self._wanted[0]["metadata"]["namespace"]
        self.title = f"Kustomization {self._namespace}/root"
        keys = "identity and known_hosts" if self._url.startswith("ssh://") else "username and password"
        self.credential_form = f"a Secret {self._namespace}/{self._secret or USUAL_NAME} with the keys {keys}"

    @property
    def exists(self) -> bool:
        """Half a root of ours is what a killed run leaves. Half a root of the user's is left alone."""
        found = [each for each in self._read() if each]
        return len(found) == len(self._wanted) or not all(map(status.is_ours, found))

    @property
    def is_ours(self) -> bool:
        return all(each and status.is_ours(each) for each in self._read())

    @property
    def is_outdated(self) -> bool:
        def differs(wanted: Document) -> bool:
            predicted = self._session.kubernetes.apply(_labelled(wanted), dry_run=True)
            return bool(predicted["spec"] != dig(live_object(self._session.kubernetes, wanted), "spec"))

        return self.is_ours and any(map(differs, self._wanted))

    def ensure(self) -> None:
        for each in self._wanted:
            self._session.kubernetes.apply(_labelled(each))

    def release_fields(self) -> None:
        for live, wanted in zip(self._read(), self._wanted, strict=True):
            if body := reduced_apply(live, wanted):
                self._session.kubernetes.apply(body, force=False)

    def request_sync(self) -> None:
        kubernetes = self._session.kubernetes
        for live in filter(None, self._read()):
            # The server's clock has whole seconds, and Flux acts only on a value that it has not seen.
            token = f"{kubernetes.now().isoformat()} {live['metadata']['resourceVersion']}"
            kubernetes.merge(*kubernetes.locate(live), {"metadata": {"annotations": {REQUESTED: token}}})

    def state(self) -> RootState:
        for live, wanted in zip(self._read(), self._wanted, strict=True):
            kind = wanted["kind"]
            if live is None:
                return RootState("failed", f"its {kind} does not exist")
            if live["spec"].get("suspend"):
                return RootState("suspended", f"its {kind} is suspended")
            requested = dig(live, "metadata", "annotations", REQUESTED)
            ready, failure = status.current(live, "Ready"), status.failure(live)
            is_unanswered = requested not in (None, dig(live, "status", "lastHandledReconcileAt"))
            if is_unanswered or ready.get("status") not in ("True", "False") or AWAITS_SOURCE in (failure or ""):
                return RootState("pending", f"Flux has not finished with its {kind}")
            if failure:
                return RootState.of_error(failure)
        return RootState("synced")

    def credentials(self, objects: Iterable[Document]) -> list[Document]:
        place = {"name": self._secret, "namespace": self._namespace}
        return [each for each in objects if is_secret(each) and place.items() <= each["metadata"].items()]

    def credential_warnings(self, objects: Mapping[str, Document]) -> Iterator[Problem]:
        credentials = self.credentials(objects.values())
        for place, each in objects.items():
            name, keys = each["metadata"]["name"], dig(each, "data", default={})
            if each in credentials:
                if self._url.startswith("ssh://") and not {"identity", "known_hosts"} <= keys.keys():
                    yield Problem(place, "over SSH, Flux needs both of the keys identity and known_hosts")
                elif not self._url.startswith("ssh://") and "password" in keys and "username" not in keys:
                    yield Problem(place, "Flux takes a password only together with a username")
            elif not credentials and is_secret(each) and name == self._secret:
                yield Problem(place, f"Flux reads the root's credential only from the namespace {self._namespace}")
            elif not self._secret and _is_login(each, self._url, self._namespace):
                remedy = f"If it is the Git credential, set talos_flux_git_secret to {name}."
                yield Problem(
                    place, "its name does not tell whether it is for Git, so the root will not use it", remedy
                )

    def warnings(self) -> Iterator[Problem]:
        in_use = dig(self._read()[0], "spec", "secretRef", "name")
        if in_use and not self._secret:
            cause = f"the root reads Git with the Secret {in_use}, and the export names none"
            remedy = f"If the repository is private, set this to {in_use} before you commit gitops/root.yaml."
            yield Problem("talos_flux_git_secret", cause, remedy)

    def _read(self) -> list[Document | None]:
        return [live_object(self._session.kubernetes, each) for each in self._wanted]


def _labelled(manifest: Document) -> Document:
    return merged(manifest, {"metadata": {"labels": OUR_LABEL}})
