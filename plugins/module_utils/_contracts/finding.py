"""What a diagnosis finds: one cause, with its evidence, its symptoms and the next command."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto

from .._base.commands import for_hosts
from .._base.errors import Problem, name_some

MOST_LINES_SHOWN = 6


class Layer(IntEnum):
    """The parts of a cluster, most basic first. A finding can explain only those that come after it."""

    # This run's credentials, clock and proxy.
    ACCESS = auto()
    # Machines that were switched off on purpose.
    POWER = auto()
    MACHINE = auto()
    # A machine's clock, disks and volumes, on which Talos's services depend.
    SYSTEM = auto()
    TALOS = auto()
    ETCD = auto()
    CONTROL_PLANE = auto()
    ENDPOINT = auto()
    KUBELET = auto()
    NETWORK = auto()
    # The conditions of a Node, which needs both its kubelet and its network.
    NODE = auto()
    GITOPS = auto()
    # A storage system's nodes and disks. A drain does not affect them, but it does affect the replicas on them.
    STORAGE = auto()
    # What the guards watch: volumes, Ceph, databases and the user's gates.
    WORKLOADS = auto()
    CERTIFICATES = auto()
    OPERATIONS = auto()


def layers(first: Layer, last: Layer = Layer.WORKLOADS) -> frozenset[Layer]:
    """Return the layers from `first` to `last`. Certificates and operations follow from no fault below them."""
    return frozenset(layer for layer in Layer if first <= layer <= last)


@dataclass(frozen=True)
class Finding:
    # A stable name for the kind of cause, such as `machine-unreachable`. Users' scripts may match on it.
    code: str
    layer: Layer
    # The inventory's names of the hosts at fault. Empty if it is the cluster as a whole.
    hosts: tuple[str, ...]
    # One clause, which follows the hosts' names: "its kubelet is not running".
    cause: str
    # What was read, one line each.
    evidence: tuple[str, ...] = ()
    # Whole sentences with the next command. In a `command`, HOST stands for `hosts`.
    remedy: str = ""
    # A warning leaves the cluster healthy.
    is_warning: bool = False
    # For a warning that keeps the next node or cluster from beginning, the seconds that it has to clear.
    timeout: float = 0
    # The layers that fail on these hosts as a result. Later findings there become its symptoms.
    breaks: frozenset[Layer] = frozenset()
    # The same, on every host and for the cluster as a whole.
    breaks_everywhere: frozenset[Layer] = frozenset()
    # It needs a remedy of its own even if an earlier finding explains it, so it never becomes a symptom.
    stands_alone: bool = False
    # It does no harm by itself, so it is reported only if it explains another finding.
    needs_symptoms: bool = False
    symptoms: tuple["Finding", ...] = ()

    @classmethod
    def of(cls, code: str, layer: Layer, problem: Problem, *, is_warning: bool = False) -> "Finding":
        """Return the finding for a cause that a refusal or a warning has worded already."""
        cause = f"{problem.subject}: {problem.cause}"
        return cls(code, layer, problem.hosts, cause, remedy=problem.remedy, is_warning=is_warning)

    @property
    def headline(self) -> str:
        where = f"{name_some(self.hosts)}: " if self.hosts else ""
        return f"{where}{self.cause.rstrip('.')}"

    @property
    def next_step(self) -> str:
        return for_hosts(self.remedy, self.hosts)

    def concerns(self, host: str) -> bool:
        """Return whether this may explain trouble on the host: it names the host, or it affects the whole cluster."""
        return any(host in each.hosts or each.breaks_everywhere for each in (self, *self.symptoms)) or not self.hosts

    def as_result(self) -> dict[str, object]:
        return {
            "code": self.code,
            "layer": self.layer.name.lower(),
            "severity": "warning" if self.is_warning else "problem",
            "hosts": list(self.hosts),
            "cause": self.cause,
            "evidence": self._shortened(self.evidence),
            "next": self.next_step,
            "symptoms": [{"code": each.code, "hosts": list(each.hosts), "cause": each.cause} for each in self.symptoms],
        }

    def __str__(self) -> str:
        lines = [f"{'Warning: ' if self.is_warning else ''}{self.headline}."]
        # What the whole cluster suffers must not be among the lines that are left out.
        symptoms = sorted(self.symptoms, key=lambda each: not each.breaks_everywhere)
        lines += _labelled("Evidence", self._shortened(self.evidence))
        lines += _labelled("Explains", self._shortened(each._as_symptom() for each in symptoms))
        lines += _labelled("Next", [self.next_step] if self.remedy else [])
        return "\n".join(lines)

    def _shortened(self, lines: Iterable[str]) -> list[str]:
        """A finding for a single host need not name it on each line."""
        own = f"{self.hosts[0]}: " if len(self.hosts) == 1 else ""
        return list(dict.fromkeys(_printable(line).removeprefix(own) for line in lines))

    def _as_symptom(self) -> str:
        """The hosts of a symptom that the whole cluster has are those of its causes, which are named already."""
        return self.cause.rstrip(".") if self.breaks_everywhere else self.headline


def _printable(line: str) -> str:
    """Evidence quotes what workloads have written, and a terminal would obey its control characters."""
    return "".join(each if each.isprintable() else " " for each in line)


def _labelled(label: str, lines: list[str]) -> Iterator[str]:
    if len(lines) > MOST_LINES_SHOWN:
        lines = [*lines[: MOST_LINES_SHOWN - 1], f"and {len(lines) - MOST_LINES_SHOWN + 1} more"]
    for number, line in enumerate(lines):
        heading = "" if number else f"{label}:"
        yield f"   {heading:<10}{line}"
