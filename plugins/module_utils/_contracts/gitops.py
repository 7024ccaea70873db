"""What a GitOps preset answers. What the user's Git owns is never given a new value."""

import re
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Literal, NamedTuple, Protocol

from .._base.errors import Problem
from .._base.references import Reference
from .._base.versions import Version
from .._base.yaml_text import Document
from .release import HelmRelease, Release

# Both controllers read Git through go-git, and pass its errors on. A host answers "not found" to hide a repository.
# The last line has the errors of the program git, which is all that Argo CD uses if the revision is a commit.
REJECTED = re.compile(
    r"authentication required|authorization failed|repository not found|unable to authenticate|SSH agent"
    r"|failed to get secret|failed to configure authentication"
    r"|Authentication failed for|could not read Username|Permission denied \(publickey"
)
UNPUSHED = re.compile(
    r"path does not exist|path not found|repository is empty|unable to resolve '|couldn't find remote ref"
)


class Ensured(Enum):
    NO_CONTROLLER = "not installed"
    UNCHANGED = "up to date"
    CREATED = "created"
    UPDATED = "updated"
    AWAITS_COMMIT = "owned by Git, where it differs from the inventory"

    @property
    def changed(self) -> bool:
        return self in (Ensured.CREATED, Ensured.UPDATED)


class GitOpsRelease(Protocol):
    """One release as the controller has it, at the last reading."""

    title: str
    exists: bool
    # It exists, and somebody else made it or Git has adopted it.
    is_external: bool
    # It is external, and what it installs cannot be compared with the inventory.
    is_opaque: bool
    # Whether a change is still on its way to the cluster.
    is_catching_up: bool
    # What it has applied, and those of them that it no longer renders.
    objects: list[Reference]
    leftovers: list[Reference]
    # Kind and name of what it renders and will never apply.
    excluded: list[tuple[str, str]]

    def refresh(self) -> None: ...

    def documents(self) -> list[Document]:
        """Return its objects for the export, as the inventory wants them, under the name in the cluster."""

    def differences(self) -> list[str]:
        """List how it differs from the inventory."""

    def blockers(self, *, need_health: bool = True) -> Iterable[str]:
        """Return why the cluster does not yet have what it describes."""

    def stuck_reasons(self) -> Iterable[str]:
        """Return why it will not sync without help."""

    def ensure(self) -> Ensured:
        """Create or edit it, without waiting. In check mode this only predicts."""

    def release_fields(self) -> bool:
        """Once Git has adopted it, stop owning its fields, so that a commit can remove them.

        Return whether there were any to give up. In check mode this only predicts.
        """

    def retry(self) -> bool:
        """Have the controller try again if it has given up. Return whether it was, or would be, asked to."""

    def end_stale_work(self) -> bool:
        """Stop the controller from retrying an earlier release. Return whether it was, or would be, asked to."""

    def require_seamless(self, running: list[Document], kubernetes: Version) -> None:
        """Refuse unless it can adopt these objects without replacing a pod."""

    def warnings(self) -> Iterable[str]:
        """Warn of its settings that could uninstall the release."""

    def adoption_blocker(self, has_applied: bool) -> str | None:
        """Return why an external release will not adopt the running objects by itself."""


class RootState(NamedTuple):
    # `pending`: the controller has yet to read Git. `unpushed`: Git lacks the revision or the folder.
    # `rejected`: the Git host wants another credential.
    phase: Literal["pending", "syncing", "synced", "suspended", "unpushed", "rejected", "failed"]
    detail: str = ""

    @classmethod
    def of_error(cls, message: str) -> "RootState":
        if REJECTED.search(message):
            return cls("rejected", message)
        return cls("unpushed" if UNPUSHED.search(message) else "failed", message)


class GitOpsRoot(Protocol):
    """The objects that make the controller apply `gitops/` from Git. Each question reads them anew."""

    title: str
    # Describes the Secret that the controller would use for the repository.
    credential_form: str

    @property
    def exists(self) -> bool: ...

    @property
    def is_ours(self) -> bool:
        """The collection created it, and Git has not adopted it yet."""

    @property
    def is_outdated(self) -> bool:
        """It is ours, and differs from the inventory."""

    def ensure(self) -> None:
        """Create or edit it, without waiting."""

    def release_fields(self) -> None:
        """Once Git has adopted it, stop owning its fields, so that a commit can remove them."""

    def request_sync(self) -> None:
        """Have the controller read Git now. The state is `pending` until it has."""

    def state(self) -> RootState: ...

    def credentials(self, objects: Iterable[Document]) -> list[Document]:
        """Return those of the objects that the controller would use to read the repository. No cluster is asked."""

    def credential_warnings(self, objects: Mapping[str, Document]) -> Iterable[Problem]:
        """Warn of Secrets that look meant for the repository, and would not work. No cluster is asked."""

    def warnings(self) -> Iterable[Problem]:
        """Warn if a commit of the export could cut the live root off from Git."""


class GitOps(Protocol):
    """The controller of one cluster."""

    name: str
    # Whether the collection is to install it and give it work, and whether it is to write `gitops/`.
    is_enabled: bool
    exports: bool
    # The annotations and labels that it leaves on each object that it applies, its very own first.
    tracking_keys: tuple[str, ...]
    field_manager: str
    # The namespace and the selector of its own pods.
    pods: tuple[str, str]
    # Ends a sentence about a release that it has applied and no longer holds, with the remedy.
    if_orphaned: str
    how_to_prune: str

    def documents(self, releases: Iterable[Release]) -> dict[str, list[Document]]:
        """Return the exported objects by file name. No cluster is contacted."""

    def for_git(self, manifest: Document) -> Document:
        """Prepare a plain object for the export, where its kind may be created only in the same sync."""

    def owns(self, live: Document | None) -> bool:
        """Return whether the controller has applied this object."""

    def gitops_release(self, release: Release, sample: Document | None = None) -> GitOpsRelease:
        """Find the release. With a sample of its live objects, even an empty one, it may have another name."""

    def root(self) -> GitOpsRoot | None:
        """Return the root, or None without `talos_gitops_repo`. No cluster is contacted."""

    def live_root(self) -> GitOpsRoot | None:
        """Return the root if the cluster has it. It reads no file, so it needs no key for `bootstrap/`."""

    def failing_releases(self) -> dict[str, list[str]]:
        """Return why the controller fails to deliver each release, whoever made it, by its title."""

    def own_release(self) -> HelmRelease:
        """Return the release that installs the controller itself."""

    def controllers(self) -> list[Document]:
        """Return the controller's workloads. Refuse if they are in another namespace."""

    def scheduling_blocker(self) -> str | None:
        """Return why the controller cannot be installed yet."""

    def readiness_blockers(self) -> Iterable[str]: ...
