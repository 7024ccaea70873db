"""Every metric, with its help text. All are gauges with the label `cluster`, and all times are Unix times."""

from enum import Enum

PREFIX = "bronze_talos_"


class Metric(Enum):
    HEALTHY = "1 if status found the cluster healthy, and 0 if it did not or could not read it."
    FINDINGS = "How many findings with this code and severity status reported."
    PAUSED = "1 while the cluster is paused."
    DRIFT = "1 if plan found a difference from the inventory, or could not compare everything."
    CERTIFICATE_EXPIRY_TIMESTAMP_SECONDS = "When the certificate expires."
    CERTIFICATE_RENEWAL_TIMESTAMP_SECONDS = "When the renewal of the certificate is due, and status begins to warn."
    ETCD_SIZE_BYTES = "The size of the etcd member's database file."
    ETCD_IN_USE_BYTES = "The part of the etcd member's database that a defragmentation would keep."
    ETCD_QUOTA_BYTES = "The size at which the etcd member refuses writes."
    LAST_BACKUP_TIMESTAMP_SECONDS = "When the newest snapshot of etcd was taken, or 0 if there is none."
    LAST_START_TIMESTAMP_SECONDS = "When the playbook last began."
    LAST_RUN_TIMESTAMP_SECONDS = "When the playbook last ended, in any way."
    LAST_RUN_OUTCOME = "1 for the way in which the playbook last ended, and 0 for the others."
    LAST_SUCCESS_TIMESTAMP_SECONDS = "When the playbook last succeeded with no work left."
    WORK_LEFT = "1 from a run of the playbook that leaves work for later, until one succeeds."

    @property
    def full_name(self) -> str:
        return PREFIX + self.name.lower()
