"""For each kind of scenario: what makes work for the command, and what else to read once it has ended."""

from integration.rotation import rotating

from support.interruptions import commands
from support.interruptions.clusters import names
from support.interruptions.states import flattened, local_state, state_of
from support.network import Network
from support.private_git import ROOT, PrivateGit
from support.storage_site import Site


class Story:
    """The arguments are inventory variables to change."""

    def __init__(self, **variables):
        self._variables = variables

    def prepare(self, cluster):
        """Make the work. It may return further variables for the command."""
        cluster.project.set(**self._variables)

    def end_state(self, cluster, calls):
        return state_of(cluster, calls)

    def without_repeated_work(self, state):
        """Leave out of the end state what a run cannot avoid when it follows a killed one."""
        return state


class NewImage(Story):
    def __init__(self, *hosts):
        self._hosts = hosts

    def prepare(self, cluster):
        for host in self._hosts:
            cluster.project.set(host, talos_schematic=cluster.new_schematic())

    def end_state(self, cluster, calls):
        restarted = [call["host"] for call in calls if call["rpc"] in ("Upgrade", "Reboot")]
        return state_of(cluster, calls) | {"restarted": restarted}


class UpgradedWorker(Story):
    def prepare(self, cluster):
        cluster.module("talos_upgrade", "w1", talos_version="v1.12.7")

    def end_state(self, cluster, calls):
        return state_of(cluster, calls) | {"armed": cluster.entries()["w1"]["armed"]}

    def without_repeated_work(self, state):
        """If the record cannot tell whether the toggle was sent, one plain reboot shows the default image."""
        if state["disruptions"] == ["Reboot w1", "Rollback w1"]:
            return state | {"disruptions": ["Rollback w1"]}
        return state


class ContractMove(Story):
    def end_state(self, cluster, calls):
        configured = dict.fromkeys(call["host"] for call in calls if call["rpc"] == "ApplyConfiguration")
        rebooted = [call["host"] for call in calls if call["rpc"] == "Reboot"]
        return state_of(cluster, calls) | {"configured": list(configured), "rebooted": rebooted}


class Rotation(Story):
    def prepare(self, cluster):
        rotating.add_secrets(cluster)
        self._old = rotating.bundle_of(cluster)
        self._talosconfig = rotating.copy_of(cluster, "talosconfig", cluster.lab.directory)

    def end_state(self, cluster, calls):
        state, folder = state_of(cluster, calls), cluster.lab.cluster_dir
        hosts = state["configs"]
        old, new = flattened(self._old), flattened(rotating.bundle_of(cluster))
        retired = [rotating.bundle_of(cluster, each) for each in folder.glob("bundles/until-*")]
        return state | {
            "replaced": {name.removesuffix(".crt").removesuffix(".key") for name in old if old[name] != new[name]},
            "keeps the old bundle once": retired == [self._old],
            "old talosconfig works": {not rotating.talos_error(cluster, self._talosconfig, host) for host in hosts},
            "talosconfig works": {
                not rotating.talos_error(cluster, folder / "out/talosconfig", host) for host in hosts
            },
            "password": rotating.secret_value(cluster, "treasure", "password"),
        }


class Shutdown(Story):
    """Only a startup shows whether the shutdown was complete. No replica may have been rebuilt by then."""

    def __init__(self, **request):
        self._request = request

    def prepare(self, cluster):
        self._ages = _replica_ages(cluster)

    def end_state(self, cluster, calls):
        stopped = self._switch_on(cluster)
        commands.power("talos_startup")(cluster, **self._request)
        return self._serving(cluster, calls) | {"stopped": stopped}

    def _switch_on(self, cluster):
        stopped = sorted(host for host, row in cluster.rows().items() if row["stage"] == "unreachable")
        for host in stopped:
            cluster.lab.fault("up", host)
        return stopped

    def _serving(self, cluster, calls):
        return state_of(cluster, calls) | {"rebuilt": _replica_ages(cluster) != self._ages}


class Startup(Shutdown):
    def prepare(self, cluster):
        super().prepare(cluster)
        commands.power("talos_shutdown")(cluster, talos_confirm="lab", **self._request)
        self._stopped = self._switch_on(cluster)

    def end_state(self, cluster, calls):
        return self._serving(cluster, calls) | {"stopped": self._stopped}


class SwappedDisk(Story):
    def prepare(self, cluster):
        """The swap comes first, so that one run has all the steps."""
        cluster.lab.fault("swap-disk", "w1")
        Site(cluster.lab).wait_for_disk("w1", "False")

    def end_state(self, cluster, calls):
        Site(cluster.lab).wait_for_disk("w1", "True")
        return state_of(cluster, calls)


class Evacuation(Story):
    """Only a resume shows whether the journal has kept the values from before the evacuation."""

    def end_state(self, cluster, calls):
        evacuated = state_of(cluster, calls)
        commands.resume(cluster, talos_nodes="w1")
        away = {key: evacuated[key] for key in ("out of service", "cordoned")}
        return state_of(cluster, calls) | {"while evacuated": evacuated, "away": away}


class EvacuatedWorker(Story):
    def prepare(self, cluster):
        cluster.project.run("evacuate", talos_nodes="w1")


class Restore(Story):
    def prepare(self, cluster):
        lab = cluster.lab
        lab.kubectl("create", "configmap", "treasure")
        cluster.module("talos_backup")
        lab.kubectl("create", "configmap", "too-late")
        return {"talos_snapshot": "latest"}

    def end_state(self, cluster, calls):
        saved = (cluster.lab.cluster_dir / "out" / "snapshots").glob("*.snapshot")
        return state_of(cluster, calls) | {
            "data": {"treasure", "too-late"} & set(names(cluster.lab.get("configmaps", namespace="default"))),
            "keeps newer data": any(b"too-late" in path.read_bytes() for path in saved),
        }

    def without_repeated_work(self, state):
        """Until the restored etcd has the journal's entry, a rerun saves what databases are left, and wipes again."""
        files = [name for name in state["files"] if not name.endswith(".db")]
        return state | {"disruptions": sorted(set(state["disruptions"])), "files": files}


class Destruction(Story):
    def end_state(self, cluster, calls):
        return local_state(cluster, calls) | {"stages": {row["stage"] for row in cluster.rows().values()}}


class FirstSite(Story):
    def end_state(self, cluster, calls):
        lab, network = cluster.lab, Network(cluster.lab)
        releases = [each for each in lab.get("secrets") if each["type"].startswith("helm.sh/")]
        entries = cluster.entries()
        return state_of(cluster, calls) | {
            "knows the machines": all(entries[host]["uuid"] == each["uuid"] for host, each in lab.machines().items()),
            "handover": network.record()["handover"],
            "inline": [host for host in sorted(entries) if network.config(host).inline_manifests],
            "releases": [each["metadata"]["labels"]["status"] for each in releases],
        }


class HandOver(FirstSite):
    def prepare(self, cluster):
        cluster.project.set(talos_gitops="argocd")
        self._pods = Network(cluster.lab).pod_uids()

    def end_state(self, cluster, calls):
        return super().end_state(cluster, calls) | {"same pods": Network(cluster.lab).pod_uids() == self._pods}


class FirstSync(FirstSite):
    """The export is in the private repository, and the cluster has no controller yet."""

    def __init__(self, controller):
        self._controller = controller

    def prepare(self, cluster):
        cluster.project.set(talos_gitops=self._controller)
        self._site = site = PrivateGit(cluster.lab, self._controller)
        site.write_bootstrap()
        site.module("gitops step=export")
        cluster.lab.command("commit")
        self._pods = site.pod_uids()

    def end_state(self, cluster, calls):
        site, lab = self._site, cluster.lab
        secrets = [
            lab.get("secret", "first", "tools"),
            lab.get("secret", site.login()["metadata"]["name"], site.namespace),
        ]
        # This is read first, since the run must not end before the sync.
        synced = {"git owns cilium": site.git_owns_cilium()}
        return (
            synced
            | super().end_state(cluster, calls)
            | {
                "same pods": site.pod_uids() == self._pods,
                "root": lab.get("configmap", "bronze-talos", "kube-system")["metadata"]["annotations"][ROOT],
                "has all objects": all([*secrets, lab.get("widget", "first", "tools"), site.late_object()]),
                "has digests": all(
                    "bronze.talos/bootstrap-digest" in each["metadata"]["annotations"] for each in secrets
                ),
            }
        )


class KubeProxySwitch(Story):
    def prepare(self, cluster):
        super().prepare(cluster)
        self._agents = Network(cluster.lab).pod_uids("k8s-app=cilium")

    def end_state(self, cluster, calls):
        network = Network(cluster.lab)
        kinds = ("daemonsets", "serviceaccounts", "clusterrolebindings")
        return state_of(cluster, calls) | {
            "mode": network.record()["kubeProxy"],
            "kube-proxy exists": {"kube-proxy" in network.names(kind) for kind in kinds},
            "replacement": network.cilium_config()["kube-proxy-replacement"],
            "old agents": self._agents & network.pod_uids("k8s-app=cilium"),
        }


def _replica_ages(cluster):
    return sorted(each["spec"]["healthyAt"] for each in cluster.lab.get("replicas.longhorn.io"))
