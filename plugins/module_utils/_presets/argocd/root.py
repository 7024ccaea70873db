"""The root Application in the cluster, and the Secrets with which Argo CD reads its repository."""

import re
from collections.abc import Iterable, Iterator, Mapping

from ..._base.errors import Problem
from ..._base.yaml_text import Document, dig, merged
from ..._cluster.releases import OUR_LABEL
from ..._cluster.session import Session
from ..._config.kubernetes.secrets import is_secret, texts_of
from ..._contracts.gitops import RootState
from . import status
from .application import title
from .release import APPLICATION

SECRET_TYPE = "argocd.argoproj.io/secret-type"
# Argo CD removes this annotation once it has compared anew.
REFRESH = "argocd.argoproj.io/refresh"
# The repo server's own message follows the last of these. What comes before it is the same for every error.
RPC_ERROR = " desc = "
SCP_LIKE = re.compile(r"[^/:]*@[^@]+")
LOGIN_KEYS = ("password", "bearerToken", "sshPrivateKey", "tlsClientCertData", "githubAppPrivateKey")


def normalized(url: str) -> str:
    """Return the URL as Argo CD compares it. A trailing slash makes it another one."""
    url = url.strip().lower()
    if SCP_LIKE.fullmatch(url):
        url = url.replace(":", "/", 1)
    return url.removesuffix(".git").removeprefix("ssh://")


class RootApplication:
    def __init__(self, session: Session, wanted: Document) -> None:
        self._session, self._wanted = session, wanted
        self._place = wanted["metadata"]["name"], wanted["metadata"]["namespace"]
        self._url = wanted["spec"]["source"]["repoURL"]
        self.title = title(wanted)
        self.credential_form = f"a Secret for the namespace {self._place[1]} with the label {SECRET_TYPE}: repository"

    @property
    def exists(self) -> bool:
        return self._read() is not None

    @property
    def is_ours(self) -> bool:
        live = self._read()
        return live is not None and status.is_ours(live)

    @property
    def is_outdated(self) -> bool:
        live = self._read()
        return live is not None and status.is_ours(live) and live["spec"] != self._wanted["spec"]

    def ensure(self) -> None:
        def edited(live: Document | None) -> Document | None:
            if live is None:
                return merged(self._wanted, {"metadata": {"labels": OUR_LABEL}})
            return {**live, "spec": self._wanted["spec"]} if status.is_ours(live) else None

        self._session.kubernetes.update(APPLICATION, *self._place, edited)

    def release_fields(self) -> None:
        """The root applies itself on the client side, which changes a field whoever owns it."""

    def request_sync(self) -> None:
        self._session.kubernetes.merge(APPLICATION, *self._place, {"metadata": {"annotations": {REFRESH: "normal"}}})

    def state(self) -> RootState:
        live = self._read()
        if live is None:
            return RootState("failed", "it does not exist")
        if REFRESH in dig(live, "metadata", "annotations", default={}):
            return RootState("pending", "Argo CD has not read the repository anew yet")
        if reason := next(status.stuck_reasons(live), None):
            return RootState.of_error(reason.rpartition(RPC_ERROR)[2])
        if not status.is_compared(live):
            return RootState("pending", "Argo CD has not read the repository yet")
        # An object that a webhook or a controller changes may keep it OutOfSync for good.
        synced = dig(live, "status", "operationState", "syncResult", "revision")
        is_current = synced == dig(live, "status", "sync", "revision") and not live.get("operation")
        if is_current and dig(live, "status", "operationState", "phase") == "Succeeded":
            return RootState("synced")
        blocker = next(status.sync_blockers(live, need_health=False), None)
        return RootState("syncing", blocker) if blocker else RootState("synced")

    def credentials(self, objects: Iterable[Document]) -> list[Document]:
        return [each for each in objects if self._is_for_repository(each) and not self._flaw(each)]

    def credential_warnings(self, objects: Mapping[str, Document]) -> Iterator[Problem]:
        if self.credentials(objects.values()):
            return
        for place, each in objects.items():
            values = texts_of(each) if is_secret(each) else {}
            if self._is_for_repository(each):
                yield Problem(place, f"Argo CD will not use it for talos_gitops_repo, since {self._flaw(each)}")
            elif _type_of(each) and values.get("type", "git") == "git" and any(map(values.get, LOGIN_KEYS)):
                cause = f"its url does not match {self._url}, so the root will have no credential"
                yield Problem(place, cause, "Only the case and a final .git may differ.")

    def warnings(self) -> Iterable[Problem]:
        return ()

    def _is_for_repository(self, manifest: Document) -> bool:
        """A repository's Secret has its whole URL, and a credential template the beginning of it."""
        if not is_secret(manifest) or not (url := normalized(texts_of(manifest).get("url", ""))):
            return False
        wanted = normalized(self._url)
        return wanted.startswith(url) if _type_of(manifest) == "repo-creds" else wanted == url

    def _flaw(self, secret: Document) -> str | None:
        if secret["metadata"].get("namespace") != self._place[1]:
            return f"it is not in the namespace {self._place[1]}"
        if not _type_of(secret):
            return f"it lacks the label {SECRET_TYPE}: repository"
        if _type_of(secret) == "repository" and texts_of(secret).get("project", "") not in ("", "default"):
            return "it is for another project than default"
        return None

    def _read(self) -> Document | None:
        return self._session.kubernetes.get(APPLICATION, *self._place)


def _type_of(manifest: Document) -> str | None:
    found = dig(manifest, "metadata", "labels", SECRET_TYPE)
    return str(found) if found in ("repository", "repo-creds") else None
