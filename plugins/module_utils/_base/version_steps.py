"""Which steps and pairs of Talos and Kubernetes cannot work. No consent overrides these."""

from collections.abc import Iterator

from .commands import command
from .compatibility.talos import NEWEST_TALOS, TALOS_SERIES, installs_over, supported_kubernetes
from .errors import Problem
from .versions import Minor, Version

FOLLOW_THE_ROUTE = (
    f"Or follow the route that {command('versions')} shows, with {command('upgrade', allow='multi_step')}."
)


class SkippedVersion(Problem):
    """A step that is too long, or comes too early. A route gets there by several."""


def talos_step_problems(running: Version, wanted: Version) -> Iterator[Problem]:
    oldest = installs_over(wanted.series)
    if wanted < running:
        cause = f"the node runs Talos {running}, so {wanted} would be a downgrade"
        yield Problem("talos_version", cause, f"Set it to {running} or later.")
    elif running.series < oldest:
        cause = f"Talos {wanted} can only be installed from {oldest} or later, and the node runs {running}"
        yield SkippedVersion("talos_version", cause, f"Upgrade one minor version at a time. {FOLLOW_THE_ROUTE}")


def talos_pairing_problems(wanted: Version, running_kubernetes: Version) -> Iterator[Problem]:
    """Talos is upgraded before Kubernetes, and its installer does not look at the Kubernetes version."""
    for problem in pairing_problems(wanted, running_kubernetes):
        remedy = f"{problem.remedy} Upgrade Kubernetes first, with the Talos version that runs now. {FOLLOW_THE_ROUTE}"
        yield SkippedVersion("talos_version", f"{problem.cause}, which the node runs", remedy)


def kubernetes_step_problems(running: Version, wanted: Version) -> Iterator[Problem]:
    if wanted.minor > running.minor + 1:
        cause = f"the node runs Kubernetes {running}, and {wanted} is more than one minor version ahead"
        remedy = f"Upgrade to {Minor(running.major, running.minor + 1)} first. {FOLLOW_THE_ROUTE}"
        yield SkippedVersion("talos_kubernetes_version", cause, remedy)


def pairing_problems(talos: Version, kubernetes: Version) -> Iterator[Problem]:
    if talos.series < min(TALOS_SERIES):
        yield Problem("talos_version", f"Talos {talos} is too old", f"Use {min(TALOS_SERIES)} or later.")
        return
    oldest, newest = supported_kubernetes(talos.series)
    if newest is None and kubernetes.series < oldest:
        cause = f"Talos {talos} is not expected to support Kubernetes {kubernetes}"
        remedy = f"Each Talos up to {NEWEST_TALOS} has dropped one version, so this one should need {oldest} or later."
        yield Problem("talos_kubernetes_version", cause, remedy)
    elif newest and not oldest <= kubernetes.series <= newest:
        remedy = f"It supports {oldest} to {newest}."
        yield Problem("talos_kubernetes_version", f"Talos {talos} does not support Kubernetes {kubernetes}", remedy)
