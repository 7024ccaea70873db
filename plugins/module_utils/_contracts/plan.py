"""An operation or a guard hands the runner a plan: the steps to take, and the problems that forbid them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from .._base.errors import Problem, TalosError
from .._inventory.cluster import Cluster, Node
from .._inventory.variables.cluster import Override

Waves = list[list[Node]]


class Deferred(Exception):
    """A step raises this to leave the rest of its plan for later, as when the maintenance window has closed."""

    def __init__(self, *, has_changed: bool = False) -> None:
        # True if the step has done a part of its work, and so counts as a change.
        self.has_changed = has_changed


@dataclass(frozen=True)
class Step:
    # What the plan and the progress line print. A step without a title is a detail, and is not printed.
    title: str
    # A change may return False to say that it found nothing to do.
    apply: Callable[[], object]
    kind: Literal["change", "wait", "check", "replan"] = "change"
    # The nodes that it changes, if one task runs it for the whole cluster. The run's summary names them.
    nodes: Sequence[Node] = ()
    # Once check mode has passed over the step, `Session.assumes_done` is true for its ID and for the IDs it covers.
    id: str = ""
    covers: Sequence[str] = ()
    # It reads the cluster or the journal, so that a resumed run skips what is finished.
    is_done: Callable[[], bool] = lambda: False
    # False for a change that must work while the Kubernetes API, which holds the Lease, is down.
    needs_lease: bool = True
    # The name of a lock that is held during the step, and during the plan that it returns.
    lock: str = ""
    # If set, the step begins neither outside the window nor during a pause. The text names the work that is left.
    in_window: str = ""
    # The kind of work under which its duration is measured, so that it begins only if the window has time for it.
    timed_as: str = ""
    # True if it repairs what is out of service already. Then only talos_window_end holds it back.
    is_repair: bool = False
    # A rollout's waves, which a playbook may run with the user's hooks. If it returns None, the step runs as it is.
    waves: Callable[[], Waves | None] = lambda: None
    # What check mode reports in place of the step: whether it would change anything, and warnings.
    expects_change: bool = True
    forecast: Callable[[], Iterable[Problem]] = tuple

    @classmethod
    def wait(cls, apply: Callable[[], object], title: str = "", **fields: Any) -> Self:
        """Make a step that waits for earlier steps to take effect, and does not count as a change."""
        return cls(title, apply, "wait", **fields)

    @classmethod
    def check(cls, plan: Callable[[], "Plan | None"], title: str = "", **fields: Any) -> Self:
        """Make a step that only reads, and so also runs in check mode. It may refuse, or return further steps."""
        return cls(title, plan, "check", **fields)

    @classmethod
    def replan(cls, plan: Callable[[], "Plan | None"], title: str = "", **fields: Any) -> Self:
        """Make a step that plans further steps once the earlier ones have taken effect. Check mode skips it."""
        return cls(title, plan, "replan", **fields)

    @property
    def takes_lease(self) -> bool:
        """A lock only keeps this run's forks apart, so a step that needs one needs the Lease too."""
        return self.needs_lease and (self.kind == "change" or bool(self.lock))


def hosts_changed_by(steps: Iterable[Step]) -> list[str]:
    return sorted({node.name for step in steps for node in step.nodes})


@dataclass(frozen=True)
class Confirmation:
    """A problem that stops the plan unless the user has accepted it, in `talos_confirm` or `talos_allow`."""

    problem: Problem
    name: str = ""
    override: Override | None = None

    @classmethod
    def naming(cls, name: str, cause: str, remedy: str = "") -> Self:
        """Require this name of a cluster or a host in `talos_confirm`."""
        return cls(Problem("talos_confirm", cause, remedy or f"Add -e talos_confirm={name}."), name=name)

    @classmethod
    def allowing(cls, override: Override, problem: Problem) -> Self:
        return cls(problem, override=override)

    def is_given(self, cluster: Cluster) -> bool:
        if self.override:
            return cluster.allows(self.override)
        return self.name in cluster.settings.confirm


@dataclass(frozen=True)
class Plan:
    steps: Sequence[Step] = ()
    problems: Sequence[Problem] = ()
    confirmations: Sequence[Confirmation] = ()
    # A plan with a heading is printed: the heading, the notes, and the titles of its steps.
    heading: str = ""
    notes: Sequence[str] = ()
    # False if the Kubernetes API is down, so that the runner does not ask it for the journal or the members.
    has_api: bool = True
    # True if its steps only write files for review, and then refuse. No other cluster's plan runs beside it.
    is_proposal: bool = False
    # Called when a step has failed, to undo what should not stay. It may raise an error that says more.
    on_failure: Callable[[TalosError], object] = lambda error: None
