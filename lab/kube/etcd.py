"""What the members of the Talos half learn from the one database behind them all."""

from dataclasses import dataclass

from lab.kube.config import Config

DEFAULT_QUOTA = 2 * 1024**3
QUOTA_FLAG = "quota-backend-bytes"
NOSPACE, CORRUPT = "NOSPACE", "CORRUPT"
# As in etcdserverpb.AlarmType.
ALARM_NUMBERS = {NOSPACE: 1, CORRUPT: 2}
ALARM_FAULTS = {"etcd-alarm": NOSPACE, "etcd-corrupt": CORRUPT}


@dataclass(frozen=True)
class Database:
    size: int = 5_246_976
    in_use: int = 2_625_536
    # Those that etcd has raised by itself or found in a snapshot, and not those of a fault.
    alarms: frozenset[str] = frozenset()


def quota_of(stated: object) -> int:
    """Read the value of the flag. The result is negative if there is no quota."""
    last = stated[-1] if isinstance(stated, list) else stated
    return int(str(last or 0), 0) or DEFAULT_QUOTA


def first_quota(config: Config) -> int:
    return quota_of(config.cluster("etcd", "extraArgs", QUOTA_FLAG, default=0))
