"""Which workers may be down together: a graph colouring in which each colour is a wave."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from ..._base.errors import name_some
from ..._contracts.guard import Limit


def wave_size(max_unavailable: str, workers: int) -> int:
    """A percentage rounds down, but never to zero."""
    if max_unavailable.endswith("%"):
        return max(1, workers * int(max_unavailable[:-1]) // 100)
    return int(max_unavailable)


def clashes(node: str, down: Collection[str], limits: Iterable[Limit]) -> Iterator[str]:
    """Say why the node may not join those that are down."""
    for limit in limits:
        sharers = [other for other in down if other != node and other in limit.shares]
        if node in limit.shares and sharers and sum(limit.shares[each] for each in (node, *sharers)) > limit.allowed:
            yield f"it shares {limit.name} with {name_some(sharers)}"


def plan_waves(nodes: Sequence[str], limits: Iterable[Limit], size: int) -> list[list[str]]:
    """DSATUR: the node that is barred from the most waves goes next, into the first that is open to it."""
    if size == 1:
        return [[node] for node in nodes]
    limits_of: defaultdict[str, list[Limit]] = defaultdict(list)
    for limit in limits:
        for node in limit.shares:
            limits_of[node].append(limit)
    position = {node: index for index, node in enumerate(nodes)}
    rivals = {node: len({other for limit in limits_of[node] for other in limit.shares}) for node in nodes}
    barred: dict[str, set[int]] = {node: set() for node in nodes}
    used: Counter[tuple[Limit, int]] = Counter()
    waves: list[list[str]] = []
    while barred:
        node = max(barred, key=lambda each: (len(barred[each]), rivals[each]))
        closed = barred.pop(node)
        index = next((i for i, wave in enumerate(waves) if len(wave) < size and i not in closed), len(waves))
        if index == len(waves):
            waves.append([])
        waves[index].append(node)
        for limit in limits_of[node]:
            used[limit, index] += limit.shares[node]
            room = limit.allowed - used[limit, index]
            for other, share in limit.shares.items():
                if share > room and other in barred:
                    barred[other].add(index)
    # The smallest first, so that a bad release meets the fewest nodes.
    return sorted((sorted(wave, key=position.__getitem__) for wave in waves), key=lambda w: (len(w), position[w[0]]))
