"""The archive's README, which says what is in it and what is not."""

from collections.abc import Mapping

from ..._base import clock
from ..._base.certificates import timestamp
from .archive_file import TITLE

GUIDE = """
`controller.yaml` has the versions of the collection and of Ansible. Each cluster has a folder:

| File | Content |
|---|---|
| `findings.yaml` | What the playbook `diagnose` found, most basic cause first. Begin here |
| `inventory.yaml`, `patches.yaml` | The variables that are set, and the patches |
| `record.yaml`, `etcd.yaml` | The cluster's record; etcd's members, alarms and sizes |
| `nodes/HOST/status.yaml` | Talos's version, conditions, services, volumes and links |
| `nodes/HOST/config.yaml`, `nodes/HOST/*.log` | The config that it runs, and the ends of its logs |
| `kubernetes/` | The statuses of Nodes, system pods, storage and GitOps objects, and their events |

Only fields on an allow-list were taken. The archive has no key or certificate, Secret, ConfigMap, Helm value, inline
manifest, machine file, kernel argument, environment, command line or annotation, and no log of a workload or extension.

`<redacted>` stands for a value that was left out or masked. In logs and messages, it also stands for any word that is
neither a common technical one nor a name from these files.

Public IP addresses, domains, MAC addresses, UUIDs and all that looks random have pseudonyms such as `<ipv4-1>` or
`<id-7>`, which are the same throughout this archive. Private IP addresses and the names of clusters, hosts, namespaces
and objects are real.
"""


def index_text(gaps: Mapping[str, Mapping[str, str]]) -> str:
    """`gaps` has for each cluster what is missing, with the reason."""
    blocks = [TITLE, f"Made at {timestamp(clock.now())}.", GUIDE]
    for cluster, missing in gaps.items():
        if missing:
            lines = (f"- {subject}: {' '.join(reason.split())}" for subject, reason in sorted(missing.items()))
            blocks += [f"## Missing for cluster {cluster}", "\n".join(lines)]
    return "\n\n".join(block.strip() for block in blocks) + "\n"
