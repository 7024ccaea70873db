"""Projects as users have them pass a rehearsal unchanged, with the real Ansible and real servers."""

import shutil

import pytest
from pyrage import x25519

from lab import programs
from support.lab import BIN
from support.paths import ROOT
from support.rehearsal import CLUSTER, NO_DRIFT, SITE, UserMachine, contents, needs_namespaces

pytestmark = [needs_namespaces, pytest.mark.extended, pytest.mark.long]

BOND = """\
machine:
  network:
    interfaces:
      - interface: bond0
        bond:
          mode: 802.3ad
          deviceSelectors: [{hardwareAddr: "{{ mac }}"}, {driver: "mlx5*"}]
        addresses: ["{{ address }}/64"]
"""
CALLBACK = """\
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_VERSION, CALLBACK_TYPE, CALLBACK_NAME = 2.0, "aggregate", "own"

    def v2_playbook_on_play_start(self, play):
        print("the user's callback ran")
"""
SUBNETS = {"podSubnets": ["fd00:10::/56", "10.244.0.0/16"], "serviceSubnets": ["fd00:20::/112", "10.96.0.0/12"]}
SIMPLE = {"talos_cni": "flannel", "talos_gitops": "none"}


@pytest.fixture
def user(tmp_path):
    return UserMachine(tmp_path)


def test_the_bare_metal_example_with_a_client_from_the_users_cache(user):
    if not (client := programs.own_talosctl(14)):
        pytest.skip("LAB_PROGRAMS has no talosctl-1.14")
    shutil.copytree(ROOT / "examples/bare-metal", user.project, dirs_exist_ok=True)
    cached = user.home / ".cache/bronze-talos/downloads/github.com-89b78b83a170/v1.14.0/talosctl-linux-amd64"
    cached.parent.mkdir(parents=True)
    cached.symlink_to(client)
    user.environment["LAB_PROGRAMS"] = str(user.root / "none")
    before = contents(user.root)
    labelled = "kubectl --kubeconfig clusters/prod/out/kubeconfig get nodes -l node.longhorn.io/create-default-disk"
    run = user.rehearse(f"{SITE}; {NO_DRIFT}; {labelled} -o name")
    run.says("cp1 (192.0.2.111)", "node/w1 node/w2 node/w3", "The rehearsal passed")
    assert contents(user.root) == before


def test_ansibles_folder_in_the_users_home_gives_its_charts_and_callbacks_and_galaxy_can_write(user):
    user.write_inventory()
    ansible = user.home / ".ansible"
    charts = ansible / "collections/ansible_collections/bronze/talos/charts"
    user.write(user.root / "chart/Chart.yaml", {"apiVersion": "v2", "name": "cilium", "version": "1.19.1"})
    user.run(BIN / "helm", "package", user.root / "chart", "--destination", charts)
    user.write(ansible / "plugins/callback/own.py", CALLBACK)
    (ansible / "galaxy_cache").mkdir()
    user.write("requirements.yml", {"collections": []})
    run = user.rehearse("ansible localhost -m debug; ansible-galaxy collection install -r requirements.yml")
    run.says("The chart cilium has version 1.19.1", "the user's callback ran")


def test_names_ipv6_a_load_balancer_vault_and_secrets_that_are_never_fetched(user):
    def host(number):
        own = {"mac": f"00:00:5e:00:53:0{number}", "address": f"2001:db8::{number}"}
        return own | {"ansible_host": "{{ inventory_hostname }}.{{ domain }}", "talos_cert_fingerprint": f"{'A' * 43}="}

    worker = {
        "talos_storage_preset": "longhorn-v1",
        "talos_storage_disk_selector": "disk.model.startsWith('WD') && disk.size > 3u * TB && disk.rotational",
        "talos_install_disk": "/dev/disk/by-id/nvme-Samsung_1",
        "talos_schematic": "ab" * 32,
        "talos_maintenance_address": "2001:db8::102",
    }
    user.write_inventory(
        {"cp1": host(1) | {"talos_secure_boot": True, "talos_maintenance_address": "2001:db8::101"}},
        {"w1": host(2) | worker},
        talos_endpoint="https://api.{{ domain }}:443",
        talos_install_disk={"serial": "S4EV*", "type": "nvme"},
        talos_secrets="{{ lookup('pipe', 'false') }}",
        talos_proxy="socks5://127.0.0.1:1080",
        talos_backup_dir=str(user.root / "backups"),
        talos_patches=[{"cluster": {"network": SUBNETS}}, "apiVersion: v1alpha1\nkind: DHCPv4Config\nname: bond0"],
        **SIMPLE,
    )
    user.write(user.home / ".password", "password")
    user.write("ansible.cfg", "[defaults]\nvault_password_file = ~/.password\n")
    secret = [user.write("group_vars/all.yml", {"domain": "example.test"})]
    secret.append(user.write("clusters/prod/group_patches/all/bond.yaml.j2", BOND))
    secret.append(user.write("bundle.vault", "trustdinfo: {token: real}"))
    user.run(BIN / "ansible-vault", "encrypt", *secret)
    before = contents(user.root)
    nodes = "kubectl --kubeconfig clusters/prod/out/kubeconfig get nodes -o wide"
    script = f"test ! -e bundle.vault; {SITE}; {NO_DRIFT}; ansible-playbook bronze.talos.backup; {nodes}"
    run = user.rehearse(script, "--inventory", "inventory.yml")
    run.says("cp1.example.test stands for 2001:db8::1.", "puts a load balancer there", "v1.34.3 2001:db8::2")
    assert contents(user.root) == before


def test_an_upgrade_after_a_build_and_harm_fails_a_command_that_succeeds(user):
    user.write_inventory(talos_installer_image="registry.example.test/talos/installer", **SIMPLE)
    upgrade = "ansible-playbook bronze.talos.upgrade -e talos_allow=downtime"
    script = f"{SITE} -e talos_version=v1.12.5; {upgrade}; {NO_DRIFT}; echo all succeeded"
    run = user.rehearse(script, "--talos-version=v1.12.5", code=1)
    run.says("all succeeded", "Harm: quorum lost: cp1", "The rehearsal failed: the command did harm")


@pytest.mark.parametrize(("gitops", "root"), [("argocd", "Application argocd/root"), ("flux", "Kustomization")])
def test_a_project_with_sops_and_a_private_repository(user, gitops, root):
    identity, url = x25519.Identity.generate(), "ssh://git@git.example.test/homelab.git"
    user.environment["SOPS_AGE_KEY"] = str(identity)
    repository = {"talos_gitops_repo": url, "talos_gitops_revision": "prod", "talos_gitops_path": "talos/export"}
    user.write_inventory(talos_gitops=gitops, talos_flux_git_secret="git", talos_encrypt_secrets="sops", **repository)
    metadata = {"name": "git", "namespace": "argocd" if gitops == "argocd" else "flux-system"}
    metadata["labels"] = {"argocd.argoproj.io/secret-type": "repository"}
    login = {"url": url, "sshPrivateKey": "a private key", "identity": "a private key", "known_hosts": "a host key"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": login}
    install = {"machine": {"install": {"diskSelector": {"serial": "ONLY-IN-SOPS"}}}}
    files = {"bootstrap/git": secret, "host_patches/cp1/disk": install, "secrets": {"trustdinfo": {"token": "real"}}}
    for name, content in files.items():
        path = user.write(f"clusters/prod/{name}.sops.yaml", content)
        user.run(BIN / "sops", "--encrypt", "--in-place", "--age", identity.to_public(), path)
    before = contents(user.root)
    commit = 'lab commit "$LAB_REHEARSAL"'
    run = user.rehearse(f"test ! -e clusters/prod/secrets.sops.yaml; {SITE}; {commit}; echo COMMITTED; {SITE}")
    run.says(root, url, "The rehearsal passed")
    assert "WARNING" not in run.output.partition("COMMITTED")[2]
    assert contents(user.root) == before


def test_one_of_several_clusters_with_the_options_of_the_command(user):
    other = {"ansible_host": "192.0.2.21", "talos_cluster_name": "test", "talos_endpoint": "https://192.0.2.21:6443"}
    hosts = {"cp1": {"ansible_host": "192.0.2.11"}, "t1": other}
    user.write("hosts.yml", {"talos_controlplane": {"hosts": hosts, "vars": CLUSTER | SIMPLE}})
    # As Windows saves it.
    link = "machine:\r\n  network:\r\n    interfaces: [{interface: eno7, addresses: [192.0.2.21/24]}]\r\n"
    user.write("clusters/test/host_patches/t1/link.YAML", "").write_bytes(link.encode("utf-16"))
    user.write("clusters/test/host_patches/t1/empty.yaml", "")
    user.write("clusters/test/host_patches/t1/link.yaml~", "machine: [")
    plan = [BIN / "ansible-playbook", "-vi", "hosts.yml", "bronze.talos.plan", "-etalos_install_disk=/dev/vdb", "-lt1"]
    user.run(user.lab, "rehearse", ".", "--", *plan, code=2).says("has the clusters prod, test", "--cluster NAME")
    run = user.run(user.lab, "rehearse", "--cluster=test", ".", "--", *plan).says("t1 erases /dev/vdb")
    assert "cannot read the patch" not in run.output


def test_a_project_that_talhelper_had(user):
    shutil.copytree(ROOT / "tests/fixtures/talhelper", user.project / "talos")
    user.environment["REGISTRY_PASSWORD"] = "a-long-password"
    user.run(BIN / "talosctl", "gen", "secrets", "--output-file", "talos/talsecret.yaml")
    user.run(BIN / "ansible-playbook", "bronze.talos.import_talhelper", "-e", "talos_import_file=talos/talconfig.yaml")
    run = user.rehearse(f"test ! -e talos/talsecret.yaml; {SITE}; {NO_DRIFT}", "-i", "inventory.yml")
    run.says("serial 0012345", "The rehearsal passed")
