"""Work on each cluster of the play by itself, so that one cluster's failure never reaches another's result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from .._base.errors import Problem, Refusal, TalosError, refuse_if_any
from .._base.parallel import in_parallel
from .._inventory.cluster import Cluster
from .._inventory.hosts import InventoryHost, duplicate_problems, hosts_by_cluster
from .context import Context, Result
from .session import Session

T = TypeVar("T")
Loader = Callable[[Sequence[InventoryHost]], list[Cluster]]
# Each cluster runs up to ten programs at once, and a diagnosis that they slow down would miss its deadline.
MOST_CLUSTERS_AT_ONCE = 4


@dataclass
class Outcomes(Generic[T]):
    """Each cluster is in one of the two, by its name. Hosts without a cluster name fail under the empty name."""

    results: dict[str, T] = field(default_factory=dict)
    failures: dict[str, TalosError] = field(default_factory=dict)

    @contextmanager
    def isolating(self, context: Context, name: str) -> Iterator[None]:
        """Take whatever the block raises for a failure of this cluster alone."""
        try:
            yield
        except Exception as error:
            self.failures[name] = error if isinstance(error, TalosError) else context.controller.as_failure(error)
            self.results.pop(name, None)

    def in_order(self, names: Sequence[str]) -> "Outcomes[T]":
        results = {name: self.results[name] for name in names if name in self.results}
        return Outcomes(results, {name: self.failures[name] for name in names if name in self.failures})

    def finish(self, result: Result) -> Result:
        """Return the module's result, with `errors`. If a cluster has failed, fail the task with that result."""
        result = {**result, "errors": {name: str(error) for name, error in self.failures.items()}}
        if not self.failures:
            return result
        is_alone = len(self.failures) == 1 and not self.results
        error = next(iter(self.failures.values())) if is_alone else self._combined()
        details = {key: value for each in self.failures.values() for key, value in each.result.items()}
        if result.get("failed"):
            error.args = (f"{error}\n{result['msg']}",)
        error.result = {**details, **result}
        raise error

    def _combined(self) -> Refusal:
        problems = [
            problem
            for name, error in self.failures.items()
            for problem in (error.problems if isinstance(error, Refusal) else [Problem(_title(name), str(error))])
        ]
        combined = Refusal(*problems)
        combined.args = ("\n".join(f"Failed for {_title(name)}: {error}" for name, error in self.failures.items()),)
        return combined


def _title(name: str) -> str:
    return f"cluster {name}" if name else "the hosts without a cluster"


def each_session(context: Context, work: Callable[[Session], T]) -> Outcomes[T]:
    """Use this in place of `context.sessions`, and end the module with `finish`. `work` runs in several threads."""
    opened = each_cluster(context, context.load, context.start)
    outcomes: Outcomes[T] = Outcomes(failures=opened.failures)

    def work_on(name: str) -> None:
        with outcomes.isolating(context, name):
            outcomes.results[name] = work(opened.results[name])

    if len(opened.results) > 1:
        in_parallel(work_on, opened.results, min(context.controller.forks, MOST_CLUSTERS_AT_ONCE))
    else:
        for name in opened.results:
            work_on(name)
    return outcomes.in_order(list(hosts_by_cluster(context.hosts)))


def each_cluster(context: Context, load: Loader, work: Callable[[Cluster], T]) -> Outcomes[T]:
    """Like `each_session`, but one after another, for a job that loads its clusters and asks no node."""
    outcomes: Outcomes[T] = Outcomes()
    clusters: list[Cluster] = []
    for name, hosts in hosts_by_cluster(context.hosts).items():
        with outcomes.isolating(context, name):
            clusters += load(hosts)
    # One cluster's secret may be another's host name.
    for cluster in clusters:
        context.exempt_names(cluster)
    for cluster in clusters:
        with outcomes.isolating(context, cluster.name):
            refuse_if_any(_shared_with_others(cluster, clusters))
            outcomes.results[cluster.name] = work(cluster)
    return outcomes


def own_session(context: Context) -> Session:
    """Like `context.session`, but a host without a cluster name does not stop it."""
    hosts = next(each for each in hosts_by_cluster(context.hosts).values() if context.host in (h.name for h in each))
    return context.start(context.load(hosts)[0])


def _shared_with_others(cluster: Cluster, clusters: Sequence[Cluster]) -> list[Problem]:
    """Two clusters with one address, endpoint or folder both fail, since nothing tells which of them is wrong."""

    def duplicates(among: Sequence[Cluster]) -> list[Problem]:
        return list(duplicate_problems([node for each in among for node in each.nodes], among))

    if not (found := duplicates(clusters)):
        return []
    of_others = duplicates([each for each in clusters if each is not cluster])
    return [problem for problem in found if problem not in of_others]
