"""Ending a rotation when one of its two bundles is lost, as with the laptop on which it began.

The record has the lost bundle's certificates, and the nodes' configs have every secret of it that is in use.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from ..._base.errors import Problem, Refusal, Unreadable, certain, name_some
from ..._base.parallel import in_parallel
from ..._base.yaml_text import Document
from ..._clients import handshake
from ..._cluster.machines.observe import CONFIGS
from ..._cluster.session import Session
from ..._inventory.cluster import Node
from ..._talos.bundle import PLACES, Bundle, Place, encryption_keys, normalized, secrets_in_use
from ..._talos.machine_config import MachineConfig
from .passes import IF_GONE
from .preflight import fresh_bundle
from .progress import Progress, PublicParts
from .secrets import Bundles
from .steps import plan_steps

# The nodes get these in later steps, so one that no node has yet can simply be made again.
GIVEN_LATER = [("trustdinfo", "token"), *PLACES["etcd_ca"], *PLACES["discovery"]]
ENCRYPTION_PROVIDERS = dict(zip(PLACES["secretbox"], ("secretbox", "aescbc"), strict=True))


def with_lost_old(session: Session, new: Bundle, progress: Progress, nodes: Sequence[Node]) -> Bundles:
    parts = certain(progress.old)
    configs = _configs(session, new, parts, nodes)
    return Bundles(_recovered(session, new, parts, configs), new)


def with_lost_new(session: Session, old: Bundle, progress: Progress, nodes: Sequence[Node]) -> Bundles:
    """Recover the new bundle from the nodes, or abandon the rotation if no node uses it yet. It edits `progress`."""
    parts = certain(progress.new)
    configs = _configs(session, old, parts, nodes)
    lost = _recovered(session, old, parts, configs)
    is_in_use = any(
        place in parts.places and normalized(value) != old.at(place)
        for config in configs
        for place, value in secrets_in_use(config).items()
    )
    if not is_in_use:
        return _abandoned(session, Bundles(lost, old), progress)
    bundles = Bundles(old, _completed(session, lost, parts, progress))
    progress.describe(bundles)
    session.say(f"recovered the new secrets for {', '.join(bundles.secrets)} from the nodes")
    return bundles


def _abandoned(session: Session, bundles: Bundles, progress: Progress) -> Bundles:
    """Taking the lost secrets out of the nodes is the end of a rotation from the lost bundle to the old one."""
    needed = {"rejoin", "drop", "forget"}
    if "switch" in progress.finished:
        needed.add("etcd drop")
        if "secretbox" in bundles.secrets:
            # A control plane that has died since may have encrypted some Secrets with the lost key.
            needed.add("rewrite")
    passes = plan_steps(bundles.secrets, progress.overlaps)
    progress.finished = [pass_.name for pass_ in passes if pass_.name not in needed]
    progress.old, progress.new, progress.is_abandoned = progress.new, progress.old, True
    progress.begin_next_step()
    session.say("no node uses the new secrets yet, so the rotation is abandoned")
    return bundles


def _completed(session: Session, lost: Bundle, parts: PublicParts, progress: Progress) -> Bundle:
    data, fresh = deepcopy(lost.data), fresh_bundle(session)
    missing = _missing(data, parts)
    if for_good := [".".join(place) for place in missing if place not in GIVEN_LATER]:
        cause = f"the nodes use some of its secrets, and none of them has {name_some(for_good)}"
        raise Refusal(Problem("the lost bundle", cause, "Bring back the control plane that was changed first."))
    for section, key in missing:
        data[section][key] = fresh.data[section][key]
    if PLACES["etcd_ca"][0] in missing:
        passes = [pass_.name for pass_ in plan_steps(_secrets_of(parts), progress.overlaps)]
        if set(passes[: passes.index("etcd accept")]) <= set(progress.finished):
            # The control planes have been told to accept a CA whose key is lost, so that step begins again.
            progress.finished = passes[: passes.index("etcd accept")]
            progress.begin_next_step()
    # A rotation of the encryption key drops an older AES-CBC key.
    if "secretbox" in _secrets_of(parts):
        data["secrets"].pop("aescbcencryptionsecret", None)
    return Bundle(data, "the new bundle")


def _secrets_of(parts: PublicParts) -> list[str]:
    return [name for name, places in PLACES.items() if set(places) & set(parts.places)]


def _recovered(session: Session, known: Bundle, parts: PublicParts, configs: Sequence[MachineConfig]) -> Bundle:
    """Return the lost bundle's public parts, completed with each of its secrets that a node still has."""
    data = parts.as_bundle(known).data
    for section, key in parts.places:
        for value in _values_at((section, key), configs):
            is_whole = not isinstance(value, dict) or value.get("key")
            if is_whole and normalized(value) != known.at((section, key)):
                data[section][key] = value
                break
    session.redactor.learn(data)
    return Bundle(data, "the lost bundle", is_partial=bool(_missing(data, parts)))


def _missing(data: Document, parts: PublicParts) -> list[Place]:
    """Return the places at which only the public part is known."""
    return [(section, key) for section, key in parts.places if data[section][key] == parts.values[section][key]]


def _values_at(place: Place, configs: Sequence[MachineConfig]) -> Iterator[Any]:
    for config in configs:
        if place in ENCRYPTION_PROVIDERS:
            yield from encryption_keys(config, ENCRYPTION_PROVIDERS[place])
        elif value := secrets_in_use(config).get(place):
            yield value


def _configs(session: Session, known: Bundle, parts: PublicParts, nodes: Sequence[Node]) -> list[MachineConfig]:
    """Return every node's running and staged config. An unread one might be the only one that uses a lost secret."""
    found: dict[Node, list[MachineConfig]] = {}
    trusted = [known, parts.as_bundle(known)]

    def read(node: Node) -> None:
        with suppress(Unreadable):
            found[node] = [MachineConfig(each.spec) for each in session.talos.get(node.address, *CONFIGS)]

    def read_with(bundle: Bundle) -> None:
        session.use_bundle(bundle, trusted)
        in_parallel(read, [node for node in nodes if not found.get(node)])

    def configs() -> list[MachineConfig]:
        return [config for node in nodes for config in found.get(node, ())]

    def unread() -> list[str]:
        read_with(known)
        # Some nodes may have dropped the known Talos CA already, while another still gives the lost one.
        if (pair := _recovered(session, known, parts, configs()).data["certs"]["os"]).get("key"):
            read_with(Bundle({**known.data, "certs": {**known.data["certs"], "os": pair}}, known.source))
        if not found and all(rejects_us(node) for node in nodes):
            cause = "no node accepts it any more, and the other bundle of the rotation is not in this folder"
            raise Refusal(Problem(known.source, cause, "Copy the cluster folder from where the rotation was begun."))
        return [f"{node.name} does not" for node in nodes if not found.get(node)]

    def rejects_us(node: Node) -> bool:
        with suppress(Unreadable):
            talosctl, identity = session.talos.program_for(node.address), session.talos_identity
            return not handshake.talos_admits(session.transport, talosctl, node.address, identity)
        return False

    session.wait("every node to give its config", unread, left=IF_GONE)
    return configs()
