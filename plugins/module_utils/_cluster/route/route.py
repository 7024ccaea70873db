"""A route: the steps that take a cluster from the versions that it runs to those of the inventory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..._base.errors import Problem
from ..._base.versions import Version
from ..risks.judge import KUBERNETES, TALOS, Exposure


@dataclass(frozen=True)
class Versions:
    """The versions of a cluster at one point of a route."""

    # By host.
    talos: Mapping[str, Version]
    # While its components differ, this is the newest, since Kubernetes is never downgraded.
    kubernetes: Version
    # By the variable that sets each, such as `talos_cilium_version`.
    charts: Mapping[str, Version] = field(default_factory=dict)


@dataclass(frozen=True)
class RouteStep:
    """One component moves to one version."""

    # `Talos`, `Kubernetes`, or the name of a chart's system, such as `Cilium`.
    component: str
    variable: str
    # The oldest version that runs before the step.
    source: Version
    target: Version
    # What the cluster runs after the step. An inventory with these versions would ask for this step alone.
    after: Versions
    # The hosts whose Talos moves. One whose own `talos_version` is older than the target moves only that far.
    hosts: tuple[str, ...] = ()
    # Who has to move a chart: `Git`, or a tool such as `Helm`. None if the collection does it.
    owner: str | None = None
    # The name of a chart's release, which its exported file also has.
    release: str = ""
    # Whether some nodes or pods run the target already. A chart then needs only the rest of its rollout.
    is_begun: bool = False
    # The known risks that the step has for this cluster.
    risks: tuple[Exposure, ...] = ()

    @property
    def kind(self) -> Literal["talos", "kubernetes", "chart"]:
        if self.component == TALOS:
            return "talos"
        return "kubernetes" if self.component == KUBERNETES else "chart"

    def __str__(self) -> str:
        if self.kind == "chart":
            return f"{self.component} {self.source.bare} to {self.target.bare}"
        return f"{self.component} {self.source} to {self.target}"


@dataclass(frozen=True)
class Route:
    """With problems there is no route, and so no steps. With neither, the cluster runs the inventory's versions."""

    steps: Sequence[RouteStep] = ()
    problems: Sequence[Problem] = ()
    # What the user should know of a route that can be followed.
    warnings: Sequence[Problem] = ()
    # The steps that `untested` would allow, if its lack is the only problem.
    untested_steps: Sequence[RouteStep] = ()
