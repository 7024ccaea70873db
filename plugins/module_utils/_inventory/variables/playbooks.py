import re
from datetime import datetime, time, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from ..._base.errors import Problem, Refusal
from .fields import AnyCase, CommaSeparated, Contract, FilePath, Names, Shape, Text, Variables

LONGEST_UNDATED_WINDOW = timedelta(hours=12)

Rotated = Literal[
    "all",
    "talos_ca",
    "kubernetes_ca",
    "aggregator_ca",
    "service_account",
    "secretbox",
    "etcd_ca",
    "tokens",
    "discovery",
]


def _moment(value: Any) -> datetime | time:
    if isinstance(value, (int, float)):
        raise ValueError(f'YAML read this as the number {value}. Put it in quotes, as in "05:30"')
    text = str(value).strip()
    try:
        if clock := re.fullmatch(r"(\d{1,2}):(\d\d)", text):
            return time(int(clock[1]), int(clock[2]))
        if ":" in text:
            return datetime.fromisoformat(text).astimezone()
    except ValueError:
        pass
    raise ValueError(f"{text!r} is neither a time of day, such as 05:30, nor a moment, such as 2030-01-31T05:30+01:00")


Moment = Annotated[datetime | time, PlainValidator(_moment), WithJsonSchema({"type": "string"})]
SOME_WORKERS = Shape(r"^[1-9][0-9]*%?$", "a whole number or percentage above 0, such as 2 or 25%")


class UpgradeVariables(Variables):
    """Upgrades"""

    max_unavailable: Annotated[Text, SOME_WORKERS, BeforeValidator(str)] = "1"
    """Workers that may be down at once: a number or a percentage."""
    window_end: Moment | None = None
    """The time after which the run starts on no further node. Give an ISO 8601 date and time, or `HH:MM` within 12
    hours after the run's start. Without an offset, the Ansible controller's time zone applies."""
    before_node_tasks: FilePath | None = None
    """A file of tasks to run for each node of an upgrade or a reboot, before it is taken out of service."""
    after_node_tasks: FilePath | None = None
    """A file of tasks to run for each node once it is healthy again, before work on the next node starts."""
    confirm_contract: Contract | None = None
    """Consent to change `talos_config_contract` on a running cluster. Name the new contract."""

    def window_closes(self, run_began: datetime) -> datetime | None:
        if not isinstance(self.window_end, time):
            return self.window_end
        today = run_began.astimezone().date()
        moments = (datetime.combine(today + timedelta(days), self.window_end).astimezone() for days in (0, 1))
        closes = next(moment for moment in moments if moment >= run_began)
        if closes - run_began > LONGEST_UNDATED_WINDOW:
            cause = f"the next {self.window_end:%H:%M} is more than 12 hours away, so the window may have ended already"
            remedy = f"To run until then, give the date too: -e talos_window_end={closes.isoformat('T', 'minutes')}."
            raise Refusal(Problem("talos_window_end", cause, remedy))
        return closes


def _split_keys(value: Any) -> Any:
    """An SSH key holds spaces, so only commas and line ends separate keys."""
    return [key for key in re.split(r"[,\n]", value) if key.strip()] if isinstance(value, str) else value


class BackupVariables(Variables):
    """Backup and restore"""

    backup_dir: FilePath | None = None
    """Where etcd snapshots are kept. By default `out/snapshots` in the cluster folder."""
    backup_keep: Annotated[int, Field(ge=0)] = 24
    """How many of the cluster's snapshots stay after a backup. 0 keeps all."""
    backup_recipients: Annotated[tuple[Text, ...], BeforeValidator(_split_keys)] = ()
    """The age or SSH public keys to encrypt snapshots to. Without a key, snapshots are not encrypted."""
    after_backup_tasks: FilePath | None = None
    """A file of tasks to run for each snapshot that a playbook saves, such as an upload. They see `talos_snapshot_file`
    and `talos_snapshot_checksum`."""
    backup_identity: Text | None = Field(default=None, repr=False)
    """The private key that decrypts `talos_snapshot`: the text of an age identity file, or of an SSH key."""
    snapshot: Literal["latest"] | FilePath | None = Field(default=None, union_mode="left_to_right")
    """The snapshot file that the restore playbook brings back, or `latest` for the cluster's newest."""
    verify: Literal["latest"] | FilePath | None = Field(default=None, union_mode="left_to_right")
    """A snapshot file, or `latest`, that the backup playbook checks instead of taking one."""


class RotationVariables(Variables):
    """Rotation"""

    rotate: Annotated[tuple[Annotated[Rotated, AnyCase], ...], CommaSeparated] = ()
    """The secrets that the rotate playbook replaces."""


class ReviewVariables(Variables):
    """Reviews and checks"""

    compare: FilePath | None = None
    """Another checkout, such as a pull request's base. The validate playbook compares its configs with yours."""
    fail_on_unhealthy: bool = False
    """Make status and diagnose fail when they find that a cluster is not healthy. It changes nothing else."""
    support_file: FilePath | None = None
    """Where the diagnose playbook writes an archive for a public bug report: a zip file if the name ends in `.zip`,
    and else a gzipped tar file. Under AWX it must be on a mounted volume."""


class MigrationVariables(Variables):
    """Discovering, adopting and importing"""

    addresses: Names = ()
    """The IP addresses and subnets in which to discover machines: 4,096 addresses at most."""
    draft_file: FilePath | None = None
    """Where to write the inventory of the discovered machines. By default `discovered.yml` in the working directory.
    If this is unset and `inventory.yml` is missing or unedited, the playbook writes `inventory.yml`."""
    adopt_talosconfig: FilePath | None = None
    """An admin talosconfig of the cluster to adopt."""
    adopt_endpoint: Text | None = None
    """The address of one control plane of the cluster to adopt."""
    import_file: FilePath | None = None
    """The `talconfig.yaml` or `topf.yaml` to convert."""
