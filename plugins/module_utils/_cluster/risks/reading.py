"""Reading the facts by which risks are judged. Only what a risk of the given steps depends on is asked for."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

from ..._base.compatibility.risks import RISKS, Feature
from ..._base.compatibility.talos import WITHDRAWN
from ..._base.errors import Unreadable
from ..._base.versions import Version
from ..._base.yaml_text import Document
from ..._clients.files import write_new
from ..._clients.image_factory import read_releases
from ..._inventory.cluster import Node
from ..._talos.machine import Machine
from ..record.from_live_state import version_anywhere
from ..session import Session
from .judge import Facts, NodeFacts, VersionStep, possible_risks


def read_facts(
    session: Session,
    nodes: Mapping[str, NodeFacts],
    steps: Iterable[VersionStep] | None = None,
    definitions: Sequence[Document] = (),
) -> Facts:
    """Without `steps`, read what any step could need. The Image Factory is left to `withdrawn_releases`.

    `definitions` are the CRDs that the run applies before the steps.
    """
    risks = list(RISKS)
    if steps is not None:
        risks = [risk for step in steps for risk in possible_risks(step.system, step.running, step.wanted)]
    extensions = {name for node in nodes.values() for name in node.extensions}
    risks = [risk for risk in risks if not risk.extension or any(x.startswith(risk.extension) for x in extensions)]
    features = _read_features(session, {risk.feature for risk in risks if risk.feature}, definitions)
    return Facts(nodes, _read_networks(session, {risk.beside[0] for risk in risks if risk.beside}), features)


def node_facts(machines: Mapping[Node, Machine]) -> dict[str, NodeFacts]:
    """Describe the installed nodes as they run. What their configs have after a step stays unknown."""
    return {
        node.name: NodeFacts(machine.version, node.is_controlplane, machine.booted.extensions)
        for node, machine in machines.items()
        if not machine.is_new
    }


def withdrawn_releases(session: Session) -> dict[Version, str]:
    """Return the table's and the Image Factory's, each with its source. The factory is asked once in a run."""
    factory, answer = session.settings.image_factory, session.run_file("withdrawn-releases")
    if not answer.exists():
        releases = read_releases(session.web, factory, withdrawn=True) or ()
        write_new(answer, json.dumps([str(each) for each in releases]))
    of_factory = map(Version.parse, json.loads(answer.read_text()))
    return {**dict.fromkeys(of_factory, f"{factory}/versions?broken=true"), **WITHDRAWN}


def _read_features(
    session: Session, features: Collection[Feature], definitions: Sequence[Document]
) -> dict[Feature, Sequence[str]]:
    found: dict[Feature, Sequence[str]] = {}
    for feature, read in session.presets.feature_readers.items():
        if feature in features:
            with suppress(Unreadable):
                found[feature] = sorted(set(read(session.kubernetes, definitions)))
    return found


def _read_networks(session: Session, systems: Collection[str]) -> dict[str, Version]:
    """A CNI counts whoever has installed it."""
    versions = {
        network.name: version_anywhere(session.kubernetes, network.agent)
        for network in session.presets.networks.values()
        if network.name in systems and network.agent
    }
    return {name: version for name, version in versions.items() if version}
