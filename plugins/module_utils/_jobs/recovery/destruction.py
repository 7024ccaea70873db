"""Returning every machine of a cluster to maintenance mode. The bundle and the snapshots stay."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..._base.errors import DeadlineExpired, Problem, Unreadable, certain, refuse_if_any
from ..._base.parallel import SOCKET_WORKERS, in_parallel
from ..._base.waiting import blocker_of
from ..._clients.files import prepare_out, write_if_changed
from ..._cluster.enrolment import api_blocker
from ..._cluster.etcd.backup import NoSnapshot, Store
from ..._cluster.machines.observe import STATUS, SYSTEM_DISK, contact_all, observe_all, read_disks
from ..._cluster.machines.wipe import Wipe, await_maintenance, endangered_folders, retirement_wipe
from ..._cluster.session import Session
from ..._cluster.strays import find_strays
from ..._inventory.checks import consent_problems
from ..._inventory.cluster import Node
from ..._talos.machine import Access, Contact, Machine
from .departure import NOTICE_TIMEOUT

RUN_AGAIN = "Run destroy.yml again to finish."


@dataclass(frozen=True)
class Doomed:
    machine: Machine
    wipe: Wipe
    # Each disk, and what goes from it.
    lines: Sequence[str]


def destroy(session: Session, nodes: Sequence[Node]) -> dict[Node, Doomed]:
    refuse_if_any(consent_problems(session.cluster, nodes, "destroyed"))
    session.is_on_errand = True
    told = _told_before(session)
    contacts = _settled_contacts(session, told)
    members = {node: found for node, found in contacts.items() if found.access is Access.MEMBER}
    machines = {node: each for node, each in observe_all(session, members).items() if _is_ours(session, each)}
    has_api = any(node.is_controlplane for node in machines) and not blocker_of(lambda: api_blocker(session.kubernetes))
    refuse_if_any(
        [*_absentee_problems(session, contacts, machines, told), *(_stray_problems(session) if has_api else ())]
    )
    doomed = in_parallel(lambda node: _sentence(session, machines[node]), machines)
    store = Store(session) if has_api and not told else None
    session.say(
        "\n".join(f"{node.name}: {line}." for node, each in doomed.items() for line in each.lines) or "Nothing to do."
    )
    if session.check_mode or not doomed:
        return doomed
    if has_api:
        session.before_write()
    if store:
        _save_snapshot(session, store, [node for node in machines if node.is_controlplane])
    with session.without_lease():
        # A worker that came back unwiped would have no API without the control planes.
        for is_controlplane in (False, True):
            _wipe(session, {node: each for node, each in doomed.items() if node.is_controlplane == is_controlplane})
    return doomed


def _told_before(session: Session) -> set[str]:
    """A wiped machine takes an address from DHCP, and so may never be seen again."""
    mark = session.cluster.folder.destroyed
    return set(mark.read_text().split()) if mark.exists() else set()


def _settled_contacts(session: Session, told: set[str]) -> dict[Node, Contact]:
    """Those that an earlier run has sent into their reset get time to come out of it."""

    def look() -> dict[Node, Contact]:
        return contact_all(session, session.cluster.nodes)

    def on_their_way(contacts: Mapping[Node, Contact]) -> Iterator[str]:
        for node in (node for node in contacts if node.name in told):
            is_member = contacts[node].access is Access.MEMBER
            if contacts[node].access is Access.SILENT or (
                is_member and session.talos.spec(node.address, *STATUS)["stage"] == "resetting"
            ):
                yield node.name

    with suppress(DeadlineExpired):
        return session.wait(
            "an earlier run's resets", look, on_their_way, timeout=min(NOTICE_TIMEOUT, session.settings.wait_timeout)
        )
    return look()


def _is_ours(session: Session, machine: Machine) -> bool:
    """Two clusters may have been built from one bundle."""
    config, settings = certain(machine.config), session.settings
    name = config.section(("cluster",), "KubeClusterConfig").get("clusterName")
    return bool(name == settings.cluster_name or config.endpoint == settings.endpoint)


def _absentee_problems(
    session: Session, contacts: Mapping[Node, Contact], ours: Mapping[Node, Machine], told: set[str]
) -> Iterator[Problem]:
    for node, found in contacts.items():
        if node in ours or found.access is Access.MAINTENANCE:
            continue
        if found.access is not Access.SILENT:
            session.warn(Problem("the machine", "it is another cluster's, and is not touched", hosts=(node.name,)))
        elif node.name in {*told, *session.settings.confirm}:
            cause = "it does not answer, so its disk may still hold the cluster's keys"
            session.warn(Problem("the machine", cause, "Check its console.", (node.name,)))
        else:
            remedy = "Switch it on, or go on without it by adding its name to talos_confirm."
            yield Problem("ansible_host", f"it cannot be wiped, as {found.detail}", remedy, (node.name,))


def _stray_problems(session: Session) -> Iterator[Problem]:
    with suppress(Unreadable):
        for stray in find_strays(session):
            cause = f"the cluster has it as {stray.parts}, and the inventory lacks it, so it is not wiped"
            if stray.is_controlplane:
                yield Problem(stray.node_name, cause, stray.remedy)
            else:
                session.warn(Problem(stray.node_name, cause))


def _sentence(session: Session, machine: Machine) -> Doomed:
    talos, address = session.talos, machine.address
    wipe = retirement_wipe(talos, address, with_data=session.cluster.allows("wipe_data_disks"))
    disks = {disk.dev_path: disk for disk in read_disks(talos, machine.contact)}
    system = (talos.spec(address, *SYSTEM_DISK) or {}).get("devPath", "")
    others = {path: disk for path, disk in disks.items() if disk.is_physical and path != system and not disk.is_blank}
    if session.cluster.allows("wipe_data_disks"):
        # Ceph takes whole disks past Talos.
        wipe = replace(
            wipe, disks=sorted({*wipe.disks, *(path for path, disk in others.items() if disk.content == "bluestore")})
        )
    kept = (f"{disk} keeps its data" for path, disk in others.items() if path not in wipe.disks)
    folders = "".join(f", with {each}" for each in endangered_folders(talos, address))
    lines = [f"{', '.join(wipe.partitions)} on {disks.get(system, system)} are wiped{folders}"]
    return Doomed(machine, wipe, [*lines, *(f"{disks.get(path, path)} is wiped whole" for path in wipe.disks), *kept])


def _save_snapshot(session: Session, store: Store, sources: Sequence[Node]) -> None:
    try:
        store.save(store.new_path("before-destroy"), sources)
    except NoSnapshot as error:
        session.warn(Problem("etcd", str(error)))


def _wipe(session: Session, doomed: Mapping[Node, Doomed]) -> None:
    boots = in_parallel(lambda node: session.talos.boot_id(doomed[node].machine.address), doomed)
    prepare_out(session.cluster.folder)
    names = sorted({*_told_before(session), *(node.name for node in doomed)})
    write_if_changed(session.cluster.folder.destroyed, "".join(f"{name}\n" for name in names))
    in_parallel(lambda node: doomed[node].wipe.send(session, doomed[node].machine.address), doomed)
    in_parallel(
        lambda node: await_maintenance(session, node, doomed[node].machine, boots[node], RUN_AGAIN),
        doomed,
        SOCKET_WORKERS,
    )
