"""Clusters that plain talosctl built, with none of the collection in between, and then adopted."""

import json
import shutil
import stat
import subprocess
from base64 import b64encode
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import mkdtemp

import pytest
import yaml

from ansible_collections.bronze.talos.plugins.module_utils._base.errors import Refusal
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Version
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure.plan import pending_upgrades, plan_nodes
from ansible_collections.bronze.talos.plugins.module_utils._cluster.state import observe_cluster
from ansible_collections.bronze.talos.plugins.module_utils._config.render import NodeInputs
from ansible_collections.bronze.talos.plugins.module_utils._talos.bundle import Bundle
from ansible_collections.bronze.talos.plugins.module_utils._talos.client_configs import talosconfig
from support.in_process import open_context
from support.lab import BIN, Lab, wait_until
from support.migration import BareProject, files_in, host_variables, migrate
from support.project import Project

PASSWORD = "marker-registry-password"
OWN_CNI = """
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: own-cni, namespace: kube-system, annotations: {note: "{{ .Values.x }} ${HOST}"}}
spec:
  selector: {matchLabels: {app: own-cni}}
  template:
    metadata: {labels: {app: own-cni}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers: [{name: agent, image: registry.example/cni:1}]
      volumes: [{name: plugins, hostPath: {path: /opt/cni/bin}}]
"""
FOR_ALL = f"""
machine:
  sysctls: {{vm.nr_hugepages: "1024"}}
  kubelet: {{image: "mirror.example/kubelet:v1.34.3"}}
  files: [{{path: /var/etc/motd, op: create, permissions: 0o644, content: "on\\n"}}]
  registries: {{config: {{registry.example: {{auth: {{username: robot, password: {PASSWORD}}}}}}}}}
  features: {{hostDNS: {{forwardKubeDNSToHost: {{$patch: delete}}}}}}
cluster:
  network: {{cni: {{name: none}}, podSubnets: [10.42.0.0/16]}}
  proxy: {{disabled: true}}
"""
FOR_CONTROLPLANES = {
    "machine": {"nodeLabels": {"$patch": "delete"}},
    "cluster": {
        "inlineManifests": [{"name": "own-cni", "contents": OWN_CNI}],
        "apiServer": {
            "admissionControl": {"$patch": "delete"},
            "auditPolicy": {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]},
        },
    },
}
VOLUME = {
    "apiVersion": "v1alpha1",
    "kind": "UserVolumeConfig",
    "name": "data",
    "provisioning": {"diskSelector": {"match": "disk.transport == 'nvme'"}, "minSize": "100GiB"},
}


class ByHand:
    """A cluster, and the folder of someone who runs it with talosctl."""

    def __init__(self, lab, contract, *options):
        self.lab, self.folder = lab, lab.cluster_dir
        self.talosconfig = self.folder / "talosconfig"
        endpoint = yaml.safe_load(lab.inventory.read_text())["all"]["vars"]["talos_endpoint"]
        self.generate("secrets")
        versions = (f"--talos-version={contract}", "--kubernetes-version=1.34.3")
        self.generate("config", "by-hand", endpoint, "--with-secrets=secrets.yaml", *versions, *options)

    def generate(self, *arguments):
        environment = {"TALOSCONFIG": str(self.talosconfig), "HOME": str(self.folder)}
        subprocess.run([BIN / "talosctl", "gen", *arguments], cwd=self.folder, env=environment, check=True)

    def talosctl(self, *arguments, host, check=True):
        address = self.lab.address(host)
        done = self.lab.talosctl(*arguments, "--talosconfig", self.talosconfig, "-e", address, "-n", address)
        assert not (check and done.returncode), done.stderr
        return done

    def new_directory(self):
        """It is inside the lab's, from where a run also reaches a lab in memory."""
        return Path(mkdtemp(dir=self.lab.directory))

    def install(self, host, file, *patches):
        options = [f"--config-patch={json.dumps(patch)}" for patch in patches]
        self.talosctl("apply-config", "--insecure", "--file", self.folder / file, *options, host=host)

    def bootstrap(self):
        def ready():
            nodes = json.loads(self.lab.kubectl("get", "nodes", "--output=json", check=False) or "{}").get("items", [])
            conditions = [each for node in nodes for each in node["status"].get("conditions", [])]
            return sum(each["type"] == "Ready" and each["status"] == "True" for each in conditions)

        wait_until(lambda: not self.talosctl("bootstrap", host="cp1", check=False).returncode, "the bootstrap")
        wait_until(lambda: ready() == len(self.lab.machines()), "all nodes to be Ready", seconds=400)
        self.writes = self.lab.writes()
        return self

    @property
    def request(self):
        return {"talos_adopt_talosconfig": str(self.talosconfig), "talos_adopt_endpoint": self.lab.address("cp1")}

    def adopt(self, directory, **keywords):
        return migrate(directory, "cluster", **{**self.request, **keywords})


def named(hostname):
    return {"apiVersion": "v1alpha1", "kind": "HostnameConfig", "hostname": hostname, "auto": "off"}


def planned(directory, **variables):
    session = open_context(directory, check_mode=True, **variables).session
    nodes = session.cluster.nodes
    return session, plan_nodes(session, observe_cluster(session, nodes), nodes)


@pytest.fixture
def directory(cluster):
    return cluster.new_directory()


class TestContract12WithItsOwnCni:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, tmp_path_factory):
        with Lab(tmp_path_factory.mktemp("lab"), controlplanes=1, workers=2) as lab:
            options = (f"--config-patch={FOR_ALL}", f"--config-patch-control-plane={json.dumps(FOR_CONTROLPLANES)}")
            cluster = ByHand(lab, "v1.12", *options)
            cluster.install("cp1", "controlplane.yaml", named("alpha"))
            for host, name in (("w1", "beta"), ("w2", "gamma")):
                own = {"machine": {"certSANs": ["shared.example", f"{name}.example"], "nodeLabels": {"on": "1.30"}}}
                selector = {"machine": {"install": {"diskSelector": {"size": "< 500GB", "type": "ssd"}}}}
                cluster.install(host, "worker.yaml", named(name), own, VOLUME, *([selector] if host == "w2" else []))
            yield cluster.bootstrap()

    @pytest.fixture(scope="class")
    @classmethod
    def project(cls, cluster):
        project = BareProject(cluster.new_directory(), "by-hand")
        project.adoption = project.run("adopt", "-vvv", "--diff", **cluster.request)
        return project

    def test_the_playbook_needs_no_inventory_and_prints_no_secret(self, cluster, project):
        bundle = yaml.safe_load((cluster.folder / "secrets.yaml").read_text())
        assert yaml.safe_load((project.cluster_dir / "secrets.yaml").read_text()) == bundle
        project.adoption.says("Nothing was left out", "machine.secret.yaml holds credentials")
        for secret in (PASSWORD, bundle["certs"]["os"]["key"], bundle["trustdinfo"]["token"]):
            assert secret not in project.adoption.output

    def test_no_default_is_left_to_change_the_cluster(self, cluster, project):
        hosts = host_variables(project.directory)
        assert {name: (each["ansible_host"], each["talos_hostname"]) for name, each in hosts.items()} == {
            name: (cluster.lab.address(host), name)
            for name, host in (("alpha", "cp1"), ("beta", "w1"), ("gamma", "w2"))
        }
        stated = {
            "talos_config_contract": "v1.12",
            "talos_version": "v1.12.6",
            "talos_kubernetes_version": "v1.34.3",
            "talos_cni": "unmanaged",
            "talos_kube_proxy": "replaced",
            "talos_gitops": "none",
        }
        assert stated.items() <= hosts["alpha"].items()
        assert hosts["gamma"]["talos_install_disk"] == {"size": "< 500GB", "type": "ssd"}

    def test_each_setting_is_written_once_where_it_holds(self, project):
        files = files_in(project.cluster_dir)

        def holders(text):
            return [path for path, content in files.items() if text in content]

        assert holders("vm.nr_hugepages") == ["group_patches/all/machine.yaml"]
        assert holders("own-cni") == ["group_patches/talos_controlplane/cluster.yaml"]
        assert holders("UserVolumeConfig") == ["group_patches/talos_worker/UserVolumeConfig.yaml"]
        assert holders("shared.example") == ["host_patches/beta/machine.yaml", "host_patches/gamma/machine.yaml"]
        assert holders("installer:v1.12.6") == [
            f"host_patches/{host}/installer-image.yaml" for host in ("alpha", "beta", "gamma")
        ]
        assert holders(PASSWORD) == holders("permissions: 0o644") == ["group_patches/all/machine.secret.yaml"]
        private = [path for path in files if stat.S_IMODE((project.cluster_dir / path).stat().st_mode) == 0o600]
        assert private == ["group_patches/all/machine.secret.yaml", "secrets.yaml"]

    def test_neither_plan_nor_the_first_site_finds_anything_to_write(self, cluster, project):
        project.run("plan", talos_fail_on_drift=True)
        project.run("site")
        assert cluster.lab.writes() == cluster.writes
        assert cluster.lab.get("namespace", "argocd") is None
        assert cluster.lab.audit() == []

    def test_the_patches_do_not_hold_an_upgrade_back(self, project):
        session, plan = planned(project.directory, talos_version="v1.12.7", talos_kubernetes_version="v1.35.0")
        newer = Version.parse("v1.35.0")
        node_inputs = {node: NodeInputs(each.machine.booted) for node, each in plan.nodes.items()}
        rendered = session.renderer.render(replace(plan.state.inputs, kubernetes=newer), node_inputs, [])
        assert len(rendered) == 3
        for each in rendered.values():
            assert each.image.reference.endswith(":v1.12.7")
            assert set(each.config.kubernetes_versions.values()) == {newer}
            assert each.config.images["kubelet"] == "mirror.example/kubelet:v1.35.0"

    def test_a_cluster_with_a_record_is_adopted_to_the_same_files(self, cluster, project, directory):
        shutil.copytree(project.directory, directory, ignore=shutil.ignore_patterns("home", "tmp"), dirs_exist_ok=True)
        assert cluster.lab.get("configmap", "bronze-talos", "kube-system")
        assert cluster.adopt(directory)["changed"] is False

    def test_a_node_that_does_not_answer_stops_it_with_nothing_written(self, cluster, directory):
        cluster.lab.fault("down", "w2")
        with pytest.raises(Refusal, match=f"Node gamma: it does not answer at {cluster.lab.address('w2')}"):
            cluster.adopt(directory)
        assert not list(directory.iterdir())
        cluster.lab.kubectl("delete", "node", "gamma")
        [remark] = cluster.adopt(directory)["leftovers"]
        assert remark.startswith("gamma: only Talos's discovery lists it")
        assert list(host_variables(directory)) == ["alpha", "beta"]


@pytest.mark.also_real
class TestContract11WrittenByHand:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, tmp_path_factory):
        with Lab(tmp_path_factory.mktemp("lab"), controlplanes=1, workers=1) as lab:
            cluster = ByHand(lab, "v1.11", "--with-cluster-discovery=false", "--additional-sans=api.example")
            worker = yaml.safe_load((cluster.folder / "worker.yaml").read_text())
            machine, common = worker["machine"], worker["cluster"]
            by_hand = {
                "version": "v1alpha1",
                "machine": {
                    **{key: machine[key] for key in ("type", "token", "kubelet")},
                    "ca": {"crt": machine["ca"]["crt"]},
                    "install": {"disk": "/dev/sda", "image": machine["install"]["image"]},
                    "sysctls": {"net.core.somaxconn": 4096},
                    "time": {"bootTimeout": "120s"},
                },
                "cluster": {
                    **{key: common[key] for key in ("controlPlane", "token")},
                    "ca": {"crt": common["ca"]["crt"]},
                },
            }
            (cluster.folder / "w1.yaml").write_text(yaml.safe_dump(by_hand))
            own = {"machine": {"network": {"hostname": "alpha.lan.example"}}}
            old_key = b64encode(bytes(32)).decode()
            for_cluster = {"cluster": {"allowSchedulingOnControlPlanes": True, "aescbcEncryptionSecret": old_key}}
            cluster.install("cp1", "controlplane.yaml", own, for_cluster)
            cluster.install("w1", "w1.yaml")
            yield cluster.bootstrap()

    def test_plan_shows_no_difference_and_site_writes_to_no_node(self, cluster, directory):
        assert cluster.adopt(directory)["leftovers"] == []
        (first, controlplane), (second, worker) = host_variables(directory).items()
        assert (first, controlplane["talos_hostname"]) == ("alpha", "alpha.lan.example")
        assert second.startswith("talos-")
        stated = {
            "talos_hostname": False,
            "talos_config_contract": "v1.11",
            "talos_cni": "flannel",
            "talos_kube_proxy": "enabled",
            "talos_schedule_on_controlplanes": True,
        }
        assert stated.items() <= worker.items()
        session, plan = planned(directory)
        assert [(each.changes, list(pending_upgrades(session, each))) for each in plan.nodes.values()] == [([], [])] * 2
        BareProject(directory, "by-hand").run("site")
        assert cluster.lab.writes() == cluster.writes

    def test_check_mode_writes_nothing(self, cluster, directory):
        assert cluster.adopt(directory, check_mode=True)["changed"] is True
        assert not list(directory.iterdir())

    def test_a_worker_is_no_endpoint(self, cluster, directory):
        with pytest.raises(Refusal, match="is a worker"):
            cluster.adopt(directory, talos_adopt_endpoint=cluster.lab.address("w1"))

    def test_the_talosconfig_must_be_an_administrator_s_of_this_cluster(self, cluster, directory):
        reader, untrusted = str(directory / "reader"), str(directory / "stranger")
        cluster.generate("config", "other", "https://192.0.2.1:6443", "-t", "talosconfig", "-o", untrusted)
        authority = Bundle.parse((cluster.folder / "secrets.yaml").read_text(), "").talos_ca
        Path(reader).write_text(talosconfig("reader", authority.issue("reader", "os:reader", timedelta(hours=1)), []))
        expired = directory / "expired"
        expired.write_text(talosconfig("old", authority.issue("old", "os:admin", timedelta(minutes=-5)), []))
        for path, cause in ((reader, "role os:admin"), (untrusted, "not of the cluster"), (expired, "expired on")):
            with pytest.raises(Refusal, match=cause):
                cluster.adopt(directory, talos_adopt_talosconfig=path)

    def test_what_it_cannot_take_over_is_listed(self, cluster, directory):
        label = {"machine": {"nodeLabels": {"node-role.kubernetes.io/worker": ""}}}
        for mode, patch in (("no-reboot", label), ("staged", {"machine": {"env": {"LATER": "1"}}})):
            options = (f"--file={cluster.folder / 'w1.yaml'}", f"--mode={mode}", f"--config-patch={json.dumps(patch)}")
            cluster.talosctl("apply-config", *options, host="w1")
        staged, refused = cluster.adopt(directory)["leftovers"]
        assert "another config waits for the next boot" in staged
        assert "node-role.kubernetes.io/worker: Kubernetes does not let a worker" in refused
        assert f"# - {refused}" in (directory / "inventory.yml").read_text()


def test_a_cluster_that_the_collection_built_keeps_its_cni_preset_and_its_host_names(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0) as lab:
        original = Project(lab.directory)
        original.set(talos_gitops="none", talos_hostname="other-name", talos_extensions=["intel-ucode"])
        original.run("site")
        stated = host_variables(lab.directory)["cp1"]
        result = migrate(
            tmp_path / "adopted",
            "cluster",
            talos_adopt_talosconfig=str(lab.cluster_dir / "out" / "talosconfig"),
            talos_adopt_endpoint=lab.address("cp1"),
            **{name: value for name, value in stated.items() if name.startswith(("talos_cilium_", "talos_image_"))},
        )
    assert result["leftovers"] == []
    assert list(files_in(tmp_path / "adopted")) == [
        ".gitignore",
        "ansible.cfg",
        "clusters/lab/.gitignore",
        "clusters/lab/secrets.yaml",
        "inventory.yml",
        "requirements.yml",
        "site.yml",
    ]
    adopted = host_variables(tmp_path / "adopted")["cp1"]
    assert (adopted["talos_cni"], adopted["talos_hostname"]) == ("cilium", "other-name")
    extensions = adopted["talos_schematic"]["customization"]["systemExtensions"]["officialExtensions"]
    assert extensions == ["siderolabs/intel-ucode"]
