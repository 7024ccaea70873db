"""What is supported, and a search by brute force. It shares neither code nor tables with the collection.

A version is (minor, patch), since every major version is 1. A state maps each system to its version.
"""

from collections import deque

# The oldest and newest minor version of Kubernetes for each minor version of a system, as its makers state them.
KUBERNETES = {
    "Talos": {10: (28, 33), 11: (29, 34), 12: (30, 35), 13: (31, 36), 14: (32, 37)},
    "Cilium": {18: (30, 33), 19: (31, 34), 20: (33, 36)},
    "Longhorn": {10: (25, 99), 11: (25, 99), 12: (25, 99), 13: (34, 99)},
    "Rook": {18: (29, 34), 19: (30, 35), 20: (31, 36)},
}
# The release that has to run before a minor version: for Talos because of etcd, and for Rook because of Helm.
NEEDED_BEFORE = {("Talos", 11): (10, 9), ("Talos", 14): (13, 1), ("Rook", 20): (19, 5)}


def _range(system, version):
    return (34, 99) if (system, version) == ("Longhorn", (11, 3)) else KUBERNETES[system][version[0]]


def _gap(state, system):
    oldest, newest = _range(system, state[system])
    return max(oldest - state["Kubernetes"][0], state["Kubernetes"][0] - newest, 0)


def is_supported(state):
    return not any(_gap(state, system) for system in state if system != "Kubernetes")


def is_possible(state, system, version):
    """Whether the step works at all, given any consent."""
    running, after = state[system], {**state, system: version}
    if version <= running or version[0] > running[0] + 1:
        return False
    if version[0] > running[0] and running < NEEDED_BEFORE.get((system, version[0]), running):
        return False
    if system in ("Talos", "Kubernetes"):
        return not _gap(after, "Talos")
    return system == "Cilium" or after["Kubernetes"][0] >= _range(system, version)[0]


def is_safe(state, system, version, *, iscsi):
    """Whether the step is possible, makes no pair worse, and has no known risk."""
    after = {**state, system: version}
    if not is_possible(state, system, version):
        return False
    if any(_gap(after, each) > _gap(state, each) for each in state if each != "Kubernetes"):
        return False
    if system == "Talos" and (version == (13, 1) or (version == (13, 8) and iscsi)):
        return False
    return _faults_the_verifier(state) or not _faults_the_verifier(after)


def _faults_the_verifier(state):
    return state["Talos"] == (12, 2) and state.get("Cilium") in ((18, 6), (19, 0))


def fewest_steps(start, goal, releases, allows):
    """Try every release in every order. Return None if none reaches the goal."""
    queue, seen = deque([(start, 0)]), set()
    while queue:
        state, steps = queue.popleft()
        if state == goal:
            return steps
        for system in state:
            for version in {*releases[system], goal[system]}:
                if state[system] < version <= goal[system] and allows(state, system, version):
                    after = {**state, system: version}
                    if (key := tuple(after.values())) not in seen:
                        seen.add(key)
                        queue.append((after, steps + 1))
    return None
