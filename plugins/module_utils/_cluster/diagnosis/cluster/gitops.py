"""The GitOps controller, its root and its releases."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...._base.commands import command
from ...._base.errors import Problem, name_some
from ...._base.yaml_text import Document
from ...._clients.kubernetes import POD
from ...._contracts.finding import Finding, Layer
from ...._contracts.gitops import RootState
from ...gitops_root import root_problem
from ...session import Session
from ..readings import Readings
from ..source import Source
from .pods import describe, hosts_of, how_to_inspect, unready


@dataclass(frozen=True)
class Controller:
    name: str
    is_installed: bool = True
    # Why it is not ready, and its pods that are not.
    blockers: Sequence[str] = ()
    unready_pods: Sequence[Document] = ()
    root_title: str = ""
    root: RootState | None = None
    root_problem: Problem | None = None
    # The reasons of each release that fails, by its title.
    failing: Mapping[str, Sequence[str]] = field(default_factory=dict)


def read_controller(session: Session, readings: Readings) -> Controller | None:
    gitops = session.gitops
    if not gitops.is_enabled or readings.record is None:
        return None
    if not gitops.controllers():
        return Controller(gitops.name, is_installed=False)
    namespace, labels = gitops.pods
    if blockers := list(gitops.readiness_blockers()):
        pods = unready(session.kubernetes.find(POD, namespace, labels=labels))
        found = Controller(gitops.name, blockers=blockers, unready_pods=pods)
    else:
        found = Controller(gitops.name, failing=gitops.failing_releases())
    if (root := gitops.live_root()) is None:
        return found
    state = root.state()
    # Whether bootstrap/ has a credential cannot be told without its keys.
    problem = root_problem(session, root, state, has_credential=False, site=command("site"))
    others = {title: reasons for title, reasons in found.failing.items() if title != root.title}
    return replace(found, root_title=root.title, root=state, root_problem=problem, failing=others)


def gitops_findings(controller: Controller | None, readings: Readings) -> Iterator[Finding]:
    if controller is None:
        return
    if not controller.is_installed:
        cause, remedy = f"{controller.name} is not installed", f"Run {command('site')}, or set talos_gitops to none."
        yield Finding("gitops-missing", Layer.GITOPS, (), cause, remedy=remedy, is_warning=True)
    if controller.blockers:
        pods = controller.unready_pods
        yield Finding(
            "gitops-not-ready",
            Layer.GITOPS,
            hosts_of(pods, readings),
            f"{controller.name} is not ready",
            (*map(describe, pods), *controller.blockers),
            how_to_inspect(pods[0]) if pods else f"Run {command('site')}.",
        )
    # A controller that is not ready accounts for any error of its root, but not for the Git host's refusal.
    if controller.root and (not controller.blockers or controller.root.phase == "rejected"):
        yield from _root_findings(controller, controller.root)
    if failing := controller.failing:
        titles = list(failing)
        # They may be anybody's applications. If the CNI or the storage suffers from it, that is a finding of its own.
        yield Finding(
            "gitops-release-failing",
            Layer.GITOPS,
            (),
            f"{controller.name} fails to deliver {name_some(titles)}",
            tuple(f"{title}: {'; '.join(reasons)}" for title, reasons in failing.items()),
            f"Read {_describe_command(titles[0])}, and correct it where it is defined.",
            is_warning=True,
        )


def _root_findings(controller: Controller, root: RootState) -> Iterator[Finding]:
    if root.phase == "suspended":
        cause = f"{controller.root_title}: {root.detail}, so no commit is applied"
        remedy = "If that is not on purpose, remove spec.suspend from it."
        yield Finding("gitops-root-suspended", Layer.GITOPS, (), cause, remedy=remedy, is_warning=True)
    elif problem := controller.root_problem:
        # A new cluster's export has yet to be pushed.
        finding = Finding.of(f"gitops-root-{root.phase}", Layer.GITOPS, problem, is_warning=root.phase == "unpushed")
        if root.phase == "rejected":
            finding = replace(finding, breaks_everywhere=frozenset({Layer.GITOPS}), stands_alone=True)
        elif root.phase == "failed":
            finding = replace(finding, remedy=f"Read {_describe_command(controller.root_title)}.")
        yield finding


def _describe_command(title: str) -> str:
    """A title is the object's kind, namespace and name."""
    kind, _, place = title.partition(" ")
    namespace, _, name = place.partition("/")
    return f"`kubectl -n {namespace} describe {kind.lower()} {name}`"


GITOPS = Source("GitOps", read_controller, gitops_findings)
