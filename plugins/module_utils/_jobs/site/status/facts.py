"""What status says below its table, each as a line of text and as a value of the result."""

from datetime import datetime
from typing import Any, NamedTuple

from ...._base.certificates import timestamp
from ...._base.commands import command
from ...._base.errors import certain, name_some
from ...._base.runs import Run
from ...._base.waiting import duration
from ...._cluster.diagnosis.cluster.operations import Activity, describe_run, describe_wave
from ...._cluster.diagnosis.readings import Readings
from ...._cluster.etcd import snapshot
from ...._cluster.record.maintenance import in_maintenance
from ...._cluster.record.pause import Pause, lifting_command
from ...._cluster.session import Session
from .text import age_in_words


class Fact(NamedTuple):
    line: str
    value: Any


def endpoint_fact(readings: Readings) -> Fact:
    blocker, holders = readings.endpoint_blocker, readings.vip_holders
    vip = f", and {', '.join(holders)} holds the VIP" if holders else ""
    return Fact(
        f"The API endpoint {readings.endpoint} is {'down' if blocker else 'ready'}{vip}.",
        {"url": readings.endpoint, "ready": blocker is None, "problem": blocker, "vip": holders},
    )


def etcd_fact(readings: Readings) -> Fact:
    """The line has the member that is nearest to its quota, since its alarm would stop all of them."""
    spaces = readings.etcd_space
    if not spaces:
        return Fact("etcd's size is unknown.", [])
    fullest = max(spaces.values(), key=lambda space: (space.size / space.limit if space.limit else 0, space.size))
    members = [
        {"member": member.hostname, "size": space.size, "in_use": space.in_use, "quota": space.limit}
        for member, space in spaces.items()
    ]
    return Fact(f"etcd's database has {fullest}.", members)


def snapshot_fact(session: Session, now: datetime) -> Fact:
    """A backup writes nothing to the cluster, so only the snapshot folder can tell."""
    folder = session.cluster.backup_dir
    nothing = {"file": None, "taken": None, "age_seconds": None}
    try:
        names = [path.name for path in folder.iterdir()]
    except OSError as error:
        # Only the default folder of a checkout is missing because no backup has made it.
        is_elsewhere = session.controller.under_awx or session.settings.backup_dir or not session.has_bundle
        if is_elsewhere or not isinstance(error, FileNotFoundError):
            line = f"The newest snapshot is unknown, since {folder} cannot be read here ({error.strerror})."
            return Fact(line, {"state": "unknown", **nothing})
        names = []
    if (name := snapshot.latest(names, session.cluster.name)) is None:
        return Fact(
            f"There is no snapshot in {folder}. Take one with {command('backup')}.", {"state": "none", **nothing}
        )
    taken = certain(snapshot.time_of(name))
    age = max(int((now - taken).total_seconds()), 0)
    return Fact(
        f"The newest snapshot is {age_in_words(now - taken)} old: {name}.",
        {"state": "found", "file": str(folder / name), "taken": timestamp(taken), "age_seconds": age},
    )


def pause_fact(session: Session, readings: Readings) -> Fact:
    """A cluster that is not paused has no line."""
    if pause := Pause.of(readings.record):
        line = f"The cluster is {pause}, so no node begins. Lift that with {lifting_command(session)}."
        return Fact(line, pause.as_result())
    return Fact("", None)


def run_fact(activity: Activity | None, readings: Readings, now: datetime) -> Fact:
    nobody: dict[str, Any] = {"owner": None, "playbook": None, "since": None, "wave": None, "waves": None, "hosts": []}
    if activity is None or readings.record is None or not activity.is_known:
        return Fact(
            "Whether a run is in progress is unknown, since the Lease cannot be read.", {"state": "unknown", **nobody}
        )
    if (holder := activity.holder) is None:
        return Fact("No run is in progress.", {"state": "idle", **nobody})
    run = Run.of(holder.identity)
    value = {**nobody, "owner": run.owner, "playbook": run.playbook or None, "since": timestamp(holder.since)}
    if not holder.is_running:
        if holder.seconds_left:
            line = (
                f"The run of {holder.identity} has probably died: it last renewed its Lease "
                f"{holder.age.total_seconds():.0f} s ago. That expires in {holder.seconds_left:.0f} s."
            )
        else:
            line = f"No run is in progress. The run of {holder.identity} ended without releasing its Lease."
        return Fact(line, {"state": "dead", **value})
    line = f"{describe_run(holder)} (for {duration(max((now - holder.since).total_seconds(), 0))})"
    if nodes := {host: each for host, each in in_maintenance(readings.record).items() if activity.works_on(each)}:
        latest = max(nodes.values(), key=lambda each: each.wave)
        value |= {"wave": latest.wave or None, "waves": latest.waves or None, "hosts": list(nodes)}
        line += f", and is at {describe_wave(latest)}: " if latest.wave else ", and is at "
        line += name_some(list(nodes))
    return Fact(f"{line}.", {"state": "running", **value})
