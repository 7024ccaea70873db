"""Putting findings in order, with each symptom under its cause."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..._contracts.finding import Finding, Layer

# This many hosts with the same cause are reported together, and so are two that have cost etcd its quorum together.
MERGED_FROM = 3


def fold(findings: Iterable[Finding]) -> list[Finding]:
    """Return the causes, most basic first, and warnings last. Within a layer, they keep the order that they came in."""
    causes: list[Finding] = []
    for finding in sorted(dict.fromkeys(findings), key=lambda each: each.layer):
        explaining = [] if finding.stands_alone else _explaining(causes, finding)
        for index in explaining:
            causes[index] = replace(causes[index], symptoms=(*causes[index].symptoms, finding, *finding.symptoms))
        if not explaining:
            causes.append(finding)
    causes = [each for each in causes if each.symptoms or not each.needs_symptoms]
    return sorted(_merged(causes), key=lambda each: each.is_warning)


def _explaining(causes: Sequence[Finding], finding: Finding) -> list[int]:
    """Return the positions of the causes that explain the finding. It may take several to account for all its hosts."""
    # A warning must not hide a problem.
    candidates = {index: each for index, each in enumerate(causes) if finding.is_warning or not each.is_warning}
    # What a symptom breaks in turn is also the work of its cause.
    effects = [(index, each) for index, cause in candidates.items() for each in (cause, *cause.symptoms)]
    by_host: dict[str, int] = {}
    for index, effect in effects:
        if finding.layer in effect.breaks:
            by_host = dict.fromkeys(effect.hosts, index) | by_host
    if finding.hosts and by_host.keys() >= set(finding.hosts):
        return sorted({by_host[host] for host in finding.hosts})
    return [index for index, effect in effects if finding.layer in effect.breaks_everywhere][:1]


def _merged(causes: Sequence[Finding]) -> list[Finding]:
    def kind(finding: Finding) -> tuple[object, ...]:
        return finding.code, finding.cause, finding.remedy, finding.is_warning

    alike: dict[tuple[object, ...], list[Finding]] = {}
    for cause in causes:
        alike.setdefault(kind(cause), []).append(cause)
    merged = []
    for cause in causes:
        group = alike[kind(cause)]
        shared = set(group[0].symptoms) & set(group[-1].symptoms)
        if len(group) < MERGED_FROM and not any(each.layer is Layer.ETCD for each in shared):
            merged.append(cause)
        elif cause is group[0]:
            merged.append(as_one(group))
    return merged


def as_one(group: Sequence[Finding]) -> Finding:
    """Return the first finding, with the hosts, the evidence and the symptoms of all."""
    return replace(
        group[0],
        hosts=tuple(dict.fromkeys(host for each in group for host in each.hosts)),
        evidence=tuple(dict.fromkeys(line for each in group for line in each.evidence)),
        symptoms=tuple(dict.fromkeys(symptom for each in group for symptom in each.symptoms)),
    )
