"""The state of a cluster after a run, as plain data that is equal for two runs which ended alike."""

import json
import re
from hashlib import sha256

import yaml

from support.interruptions.clusters import names

DISRUPTIVE_CALLS = ("Upgrade", "Reboot", "Rollback", "Reset")
# What holds after every scenario, unless it expects something else.
SETTLED = {
    "differs": False,
    "not ready": [],
    "out of service": set(),
    "cordoned": set(),
    "journal": {},
    "local journal": {},
    "locked": False,
    "closed to replicas": [],
    "unfinished bundle": False,
    "disruptions": [],
    "harm": [],
}


def state_of(cluster, calls):
    """`calls` are the Talos writes of the scenario's runs."""
    lab = cluster.lab
    record, rows = lab.get("configmap", "bronze-talos", "kube-system"), cluster.rows()
    serving = {host: row for host, row in rows.items() if row["stage"] != "maintenance"}
    # An interrupted node leaves no duration.
    record["data"].pop("durations", None)
    secrets = flattened(yaml.load((lab.cluster_dir / "secrets.yaml").read_text(), yaml.CSafeLoader))
    members = cluster.project.talosctl(lab.address("cp1"), "etcd", "members").splitlines()[1:]
    return {
        **local_state(cluster, calls),
        **_storage(cluster),
        "differs": cluster.module("talos_plan")["differs"],
        "configs": {host: _config_digest(cluster.config(host), secrets) for host in serving},
        "talos": {host: row["talos"] for host, row in serving.items()},
        "kubernetes": {row["kubernetes"] for row in serving.values()} | _kube_proxy_versions(lab),
        "not ready": [host for host, row in serving.items() if not row["ready"]],
        "etcd": sorted(line.split()[2] for line in members),
        "nodes": names(lab.get("nodes")),
        "record": {key: _comparable(key, value) for key, value in record["data"].items()},
        "contract": record["data"]["contract"],
        "annotations": sorted(record["metadata"].get("annotations", {})),
        "journal": json.loads(record["data"].get("journal", "{}")),
        "out of service": cluster.out_of_service(),
        "cordoned": cluster.cordoned(),
        "locked": cluster.is_locked(),
    }


def local_state(cluster, calls):
    """The part that needs no running cluster."""
    folder = cluster.lab.cluster_dir
    journal = folder / "out" / "journal.json"
    return {
        "files": sorted({_without_times(str(path.relative_to(folder))) for path in folder.rglob("*")}),
        "local journal": dict.fromkeys(json.loads(journal.read_text())) if journal.exists() else {},
        "unfinished bundle": (folder / "bundles" / "rotating").exists(),
        "disruptions": sorted(f"{call['rpc']} {call['host']}" for call in calls if call["rpc"] in DISRUPTIVE_CALLS),
        "harm": cluster.lab.audit(),
    }


def flattened(data, prefix=""):
    """The values of nested mappings, by their dotted paths."""
    if not isinstance(data, dict):
        return {prefix.removeprefix("."): data}
    return {name: value for key in data for name, value in flattened(data[key], f"{prefix}.{key}").items()}


def _config_digest(config, secrets):
    """Each run makes other secrets, so those of the present bundle count by their names."""
    for name, value in secrets.items():
        if value:
            config = config.replace(value, name)
    return sha256(config.encode()).hexdigest()


def _storage(cluster):
    """It fails unless every volume becomes healthy. While a node is out of service, its replicas may stay stopped."""
    lab = cluster.lab
    if not lab.get("namespace", "longhorn-system") or not lab.get("crd", "volumes.longhorn.io"):
        return {"closed to replicas": []}
    if not any(each["state"] == "out-of-service" for each in cluster.entries().values()):
        cluster.wait_for_volumes()
    nodes = lab.get("nodes.longhorn.io")
    closed = [each for each in nodes if not each["spec"]["allowScheduling"] or each["spec"]["evictionRequested"]]
    return {
        "closed to replicas": names(closed),
        "longhorn nodes": names(nodes),
        "longhorn settings": {each["metadata"]["name"]: each["value"] for each in lab.get("settings.longhorn.io")},
        "replicas": sorted(each["spec"]["nodeID"] for each in lab.get("replicas.longhorn.io")),
    }


def _kube_proxy_versions(lab):
    proxy = lab.get("daemonset", "kube-proxy", "kube-system")
    containers = proxy["spec"]["template"]["spec"]["containers"] if proxy else []
    return {each["image"].rpartition(":")[2] for each in containers}


def _comparable(key, text):
    """Boot IDs are random, and a rerun comes later."""
    if not key.startswith("node."):
        return text
    return json.loads(re.sub(r'"(boot|diskReplacedIn|reinstalledIn|since)":"[^"]+"', r'"\1":"ID"', text))


def _without_times(name):
    return re.sub(r"\d{4}-?\d\d-?\d\d[-T\d]*Z?", "TIME", name)
