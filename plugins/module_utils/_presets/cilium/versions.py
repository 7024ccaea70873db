"""Which Cilium may follow which, and with which Kubernetes it was tested."""

from collections.abc import Iterator

from ..._base.errors import Problem
from ..._base.versions import Minor, Version

# From each release's own list of the Kubernetes versions in its end-to-end tests.
TESTED_KUBERNETES = {
    Minor(1, 18): (Minor(1, 30), Minor(1, 33)),
    Minor(1, 19): (Minor(1, 31), Minor(1, 34)),
    Minor(1, 20): (Minor(1, 33), Minor(1, 36)),
}


def step_problems(running: Version | None, wanted: Version, *, may_go_back: bool = False) -> Iterator[Problem]:
    if running is None:
        return
    cause = f"the cluster runs Cilium {running.bare} and the inventory says {wanted.bare}"
    if abs(steps := wanted.minor - running.minor) > 1 or wanted.major != running.major:
        between = f"{running.major}.{running.minor + (1 if steps > 0 else -1)}"
        remedy = f"Cilium moves one minor version at a time: go to {between} first."
        yield Problem("talos_cilium_version", cause, remedy)
    elif wanted < running and not may_go_back:
        remedy = f"Set it to {running.bare}, or add downgrade to talos_allow to go back."
        yield Problem("talos_cilium_version", cause, remedy)


def untested_pair(cilium: Version, kubernetes: Version) -> Problem | None:
    """For a warning. None also for a Cilium of which nothing is known."""
    oldest, newest = TESTED_KUBERNETES.get(cilium.series, (kubernetes.series, kubernetes.series))
    if oldest <= kubernetes.series <= newest:
        return None
    cause = f"Cilium {cilium.bare} is tested with Kubernetes {oldest} to {newest}, and not with {kubernetes}"
    remedy = "Upgrade Cilium first." if kubernetes.series > newest else "Upgrade Kubernetes first."
    return Problem("talos_cilium_version", cause, remedy)


def unknown_release(cilium: Version) -> Problem | None:
    if cilium.series in TESTED_KUBERNETES:
        return None
    cause = f"the collection does not know with which Kubernetes Cilium {cilium.bare} is tested"
    return Problem("the running Cilium", cause, "Look it up in Cilium's requirements.")
