"""From the times at which the API answered to gaps, and whether a plan announced them."""

from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from conformance.probes.sampling import RESOLUTION, Span

LIMIT = 5.0
ENDPOINT_NOTICE = "the api endpoint will be down"
POD_NOTICES = (ENDPOINT_NOTICE, "is without the api until it restarts", "token is refused until the pod restarts")


class Gap(BaseModel):
    start: float
    end: float
    detail: str = ""
    announced: bool = False

    @property
    def seconds(self) -> float:
        return self.end - self.start

    @property
    def fails(self) -> bool:
        return self.seconds > LIMIT and not self.announced


class Notice(BaseModel):
    """What the plan of one playbook announced. It holds from that playbook's start until the next one's."""

    start: float
    endpoint: bool
    pods: bool

    @classmethod
    def of(cls, plan: str, start: float) -> "Notice":
        # Ansible wraps long warnings.
        text = " ".join(plan.lower().split())
        return cls(start=start, endpoint=ENDPOINT_NOTICE in text, pods=any(each in text for each in POD_NOTICES))


def find_gaps(spans: Iterable[Span], start: float, end: float) -> list[Gap]:
    """Return the parts of the time from `start` to `end` that no span covers."""
    gaps, covered = [], start
    for first, last in [*sorted(spans), (end, end)]:
        if min(first, end) - covered > RESOLUTION:
            gaps.append(Gap(start=covered, end=min(first, end)))
        covered = max(covered, last)
    return gaps


def mark_announced(gaps: Iterable[Gap], notices: Sequence[Notice], *, for_pods: bool) -> list[Gap]:
    """A gap belongs to the playbook during which it began. Its start is the last answer, which is a little earlier."""
    marked = []
    for gap in gaps:
        earlier = [notice for notice in notices if notice.start <= gap.start + RESOLUTION]
        announced = bool(earlier) and (earlier[-1].pods if for_pods else earlier[-1].endpoint)
        marked.append(gap.model_copy(update={"announced": announced}))
    return marked
