"""What each playbook does, through its modules alone. That costs a quarter of what Ansible does."""

import json
from pathlib import Path


def operation(name):
    return module(f"talos_operation name={name}")


def module(name):
    def run(cluster, **variables):
        cluster.module(name, **variables)

    return run


def power(name):
    """The playbooks pass talos_nodes on as the option `nodes`."""

    def run(cluster, **variables):
        nodes = [variables["talos_nodes"]] if "talos_nodes" in variables else None
        cluster.module(name, options={"nodes": nodes}, **variables)

    return run


def restore(cluster, **variables):
    cluster.module("talos_operation name=restore", **variables)
    cluster.module("talos_credentials admin_files=true", **variables)


def resume(cluster, **variables):
    for name in ("node_drain state=uncordoned", "node_guards state=restored", "talos_maintenance phase=end"):
        cluster.module(name, variables["talos_nodes"], **variables)


def site(cluster, **variables):
    def run(name, host=None, **options):
        return cluster.module(name, host, options, **variables)

    survey = run("talos_plan purpose=apply")
    nodes = survey["targets"]
    configured = [host for wave in survey["waves"] for host in wave]
    run("talos_secrets")
    run("talos_credentials admin_files=true")
    for host in [*configured, *survey["together"]]:
        run("talos_patch", host)
    assert run("talos_bootstrap", nodes=nodes)["running"]
    run("cni step=protect_record")
    run("cni step=sync")
    if variables.get("talos_confirm_kube_proxy") == "enabled":
        run("cni step=switch_kube_proxy", nodes=nodes)
    run("cilium_bootstrap wait=true", nodes=nodes)
    run("cni step=wait", nodes=nodes, restarted=configured)
    run("cni step=switch_kube_proxy", nodes=nodes)
    run("cni step=apply_objects")
    run("node_metadata", nodes=nodes)
    run("gitops step=export")
    # Without it, the steps for bootstrap/ and the root have nothing to do, and would only slow each sweep down.
    has_bootstrap = (cluster.lab.cluster_dir / "bootstrap").is_dir()
    if has_bootstrap:
        run("gitops step=bootstrap")
    if helm := run("gitops step=prepare_install").get("helm"):
        values_files = [Path(each) for each in helm["values_files"]]
        cluster.lab.helm_install(Path(helm["chart_ref"]), helm["release_name"], helm["release_namespace"], values_files)
        run("gitops step=verify_install")
        if has_bootstrap:
            run("gitops step=bootstrap")
    run("cni step=hand_over", nodes=nodes)
    if has_bootstrap:
        run("gitops step=root")
    run("longhorn_disk_register allow_waiting=true", nodes=nodes)
    # site.yml stores this when it takes the Lease for the whole run, which a module alone does not do.
    if "secretPaths" not in cluster.lab.get("configmap", "bronze-talos", "kube-system")["data"]:
        patch = json.dumps({"data": {"secretPaths": "[]"}})
        cluster.lab.kubectl("patch", "configmap", "bronze-talos", "--namespace=kube-system", "--patch", patch)
