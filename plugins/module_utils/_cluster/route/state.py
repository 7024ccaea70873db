"""A cluster at one point of a route, and the steps that lead on from it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..._base.versions import Minor, Version
from ..risks.judge import KUBERNETES, TALOS, Facts
from .inputs import Component, RouteInputs
from .route import Versions

NO_STEP_YET = Version(0, 0, 0)


@dataclass(frozen=True)
class Move:
    system: str
    # The oldest version that runs before it.
    source: Version
    target: Version


@dataclass(frozen=True)
class State:
    inputs: RouteInputs = field(compare=False)
    # Each system with the target of its last step.
    reached: tuple[tuple[str, Version], ...]

    @classmethod
    def at_start(cls, inputs: RouteInputs) -> "State":
        return cls(inputs, tuple((system, NO_STEP_YET) for system in (TALOS, *_components(inputs))))

    def after(self, move: Move) -> "State":
        return replace(self, reached=tuple({**dict(self.reached), move.system: move.target}.items()))

    @cached_property
    def components(self) -> Mapping[str, Component]:
        return _components(self.inputs)

    def oldest(self, system: str) -> Version:
        return max(self.components[system].oldest, dict(self.reached)[system])

    def newest(self, system: str) -> Version:
        return max(self.components[system].newest, dict(self.reached)[system])

    @property
    def api_server(self) -> Version:
        return max(self.inputs.kubernetes.api_server, self.oldest(KUBERNETES))

    @cached_property
    def talos(self) -> Mapping[str, Version]:
        target = dict(self.reached)[TALOS]
        return {host: node.at(target) for host, node in self.inputs.nodes.items()}

    @cached_property
    def facts(self) -> Facts:
        facts = self.inputs.facts
        nodes = {host: replace(facts.nodes[host], talos=version) for host, version in self.talos.items()}
        return replace(
            facts, nodes=nodes, charts={each.system: self.newest(each.system) for each in self.inputs.charts}
        )

    @property
    def versions(self) -> Versions:
        charts = {each.variable: self.newest(each.system) for each in self.inputs.charts if each.wanted}
        return Versions(self.talos, self.newest(KUBERNETES), charts)

    @cached_property
    def remaining(self) -> Mapping[str, Move]:
        """Return the whole way that each system still has to go."""
        moves = []
        if behind := [host for host, node in self.inputs.nodes.items() if self.talos[host] < node.wanted]:
            wanted = max(self.inputs.nodes[host].wanted for host in behind)
            moves.append(Move(TALOS, min(self.talos[host] for host in behind), wanted))
        for system, each in self.components.items():
            if each.wanted and self.oldest(system) < each.wanted:
                moves.append(Move(system, self.oldest(system), each.wanted))
        return {move.system: move for move in moves}

    @property
    def fewest_steps_left(self) -> int:
        return sum(max(move.target.minor - move.source.minor, 1) for move in self.remaining.values())

    def unfinished(self, system: str) -> Move | None:
        """Return the step that some nodes or pods have taken, and others have not."""
        way = self.remaining[system]
        begun = self._begun_talos(way) if system == TALOS else self.newest(system)
        if begun <= way.source:
            return None
        # In the inventory's own minor version, another patch release would only be a detour.
        return way if begun.series == way.target.series else Move(system, way.source, begun)

    def _begun_talos(self, way: Move) -> Version:
        """A node that has reached a `talos_version` of its own is in no step."""
        nodes = self.inputs.nodes
        on_the_way = (version for host, version in self.talos.items() if version < nodes[host].wanted)
        arrived = (version for version in self.talos.values() if version == way.target)
        armed = (node.armed for node in nodes.values() if node.armed and node.armed <= min(node.wanted, way.target))
        return max(each for each in (*on_the_way, *arrived, *armed) if each.series <= _next(way.source.series))

    def choices(self, system: str) -> Iterator[list[Move]]:
        """Yield the possible steps into the next minor version, and those within this one, each newest first."""
        way = self.remaining[system]
        if system != TALOS and (unfinished := self.unfinished(system)):
            yield [unfinished]
            return
        for series in (_next(way.source.series), way.source.series):
            if series == way.target.series:
                yield [way]
            elif series < way.target.series:
                releases = sorted(self.inputs.releases(system, series), reverse=True)
                yield [Move(system, way.source, release) for release in releases if release > way.source]


def _components(inputs: RouteInputs) -> dict[str, Component]:
    return {each.system: each for each in (inputs.kubernetes, *inputs.charts)}


def _next(series: Minor) -> Minor:
    return Minor(series.major, series.minor + 1)
