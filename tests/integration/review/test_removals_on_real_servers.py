"""Our tables of what Kubernetes has removed, and our reading of a leader's Lease, against the real programs."""

import json
import os
import random
import re
import subprocess

import pytest
import urllib3

from ansible_collections.bronze.talos.plugins.module_utils._base import yaml_text
from ansible_collections.bronze.talos.plugins.module_utils._base.compatibility import removals
from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor, Version
from ansible_collections.bronze.talos.plugins.module_utils._clients.kubernetes import Kubernetes
from ansible_collections.bronze.talos.plugins.module_utils._cluster.configure.leaders import is_renewed
from ansible_collections.bronze.talos.plugins.module_utils._config.kubernetes.removed_settings import removed_settings
from ansible_collections.bronze.talos.plugins.module_utils._operations.kubernetes.removed import stored_object_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import COMPONENTS, MachineConfig
from lab.kube.servers import kubeconfig_for
from lab.programs import command
from support.control_plane_programs import TOKEN, ControlPlane
from support.lab import wait_until

pytestmark = pytest.mark.extended
SEED = int(os.environ.get("BRONZE_REMOVALS_SEED", "1"))
REAL = Minor(1, 34)
PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
# What the programs say of a setting that they reject. They all go on to miss their files, and dial nothing.
REJECTION = re.compile(r"unrecognized feature gate|feature is locked|unknown flag|plugin \S+ is unknown")


def is_refused(program, flags):
    (top, section), _ = COMPONENTS[program]
    main = {"machine": {"type": "controlplane"}, top: {section: {"image": f"a:{REAL}.0", "extraArgs": flags}}}
    return bool(list(removed_settings(MachineConfig(yaml_text.dump(main)))))


def output_of(program, *arguments, folder=None):
    done = subprocess.run(
        [command(program), *arguments], capture_output=True, text=True, cwd=folder, env={}, timeout=60
    )
    return done.stdout + done.stderr


def draw(dice, gates):
    program, kind = dice.choice(PROGRAMS), dice.choice(["gate", "gate", "gate", "flag", "plugin"])
    if kind == "flag" and program in removals.FLAGS:
        return program, {dice.choice([*removals.FLAGS[program], "profiling", "contention-profiling"]): "1"}
    if kind == "plugin":
        removed = [name for name, since in removals.ADMISSION_PLUGINS.items() if since <= REAL]
        flag = dice.choice(["enable-admission-plugins", "disable-admission-plugins"])
        return "kube-apiserver", {flag: dice.choice([*removed, "AlwaysPullImages", "PodNodeSelector"])}
    values = ["true", "false", "1", "False"]
    return program, {"feature-gates": ",".join(f"{gate}={dice.choice(values)}" for gate in dice.sample(gates, 2))}


def test_a_gate_flag_or_plugin_is_refused_exactly_if_the_real_program_rejects_it(tmp_path):
    assert f"{REAL}." in output_of("kube-apiserver", "--version")
    listed = re.findall(r"(\w+)=true\|false \((?:ALPHA|BETA)", output_of("kube-apiserver", "--help"))
    # The rows of later versions may name gates that this one does not have yet.
    tables = (removals.GATES, removals.LOCKED_ON, removals.LOCKED_OFF)
    gates = sorted({*listed, *(name for table in tables for name, since in table.items() if since <= Minor(1, 35))})
    dice, verdicts = random.Random(SEED), []
    for _ in range(60):
        program, flags = draw(dice, gates)
        own = ["--secure-port=0", "--kubeconfig=absent"]
        if program == "kube-apiserver":
            own = ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--cert-dir=."]
        said = output_of(program, *own, *(f"--{name}={value}" for name, value in flags.items()), folder=tmp_path)
        verdicts.append(is_refused(program, flags))
        assert verdicts[-1] == bool(REJECTION.search(said)), f"seed {SEED}: {program} {flags}: {said[-300:]}"
    assert set(verdicts) == {False, True}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    control_plane = ControlPlane(tmp_path_factory.mktemp("servers"))
    with control_plane.etcd():
        yield control_plane


@pytest.mark.parametrize("api", ["networking.k8s.io/v1alpha1", "resource.k8s.io/v1alpha2", "storage.k8s.io/v1alpha1"])
def test_an_api_version_is_refused_exactly_if_the_real_api_server_exits_on_it(servers, api):
    flags = {"runtime-config": f"{api}=false"}
    assert is_refused("kube-apiserver", flags) == (servers.server_verdict(flags) == "exits")


class ThroughToken:
    """A transport for the collection's own client, which logs in with the test server's token."""

    def __init__(self, api):
        self._pool = urllib3.PoolManager(ca_certs=str(api.certificate), retries=False)

    def https(self, _identity):
        return self

    def request(self, method, url, *, headers, **options):
        return self._pool.request(method, url, headers={**headers, "Authorization": f"Bearer {TOKEN}"}, **options)


def test_stored_objects_that_the_next_version_cannot_read_are_found_on_the_real_api_server(servers):
    # Without its gate, podcertificaterequests is missing from an API version that is served.
    migrations, certificates = "storagemigration.k8s.io/v1alpha1", "certificates.k8s.io/v1alpha1"
    flags = {
        "runtime-config": f"{migrations}=true,{certificates}=true",
        "feature-gates": "StorageVersionMigrator=true,ClusterTrustBundle=true",
    }
    with servers.api_server(flags) as (server, api):
        assert server.outcome(api.is_ready) is True
        assert api.call("GET", f"/apis/{certificates}")[0] == 200
        kubernetes = Kubernetes(ThroughToken(api), api.url, list, None, lambda: None)

        def causes(target):
            return [each.cause for each in stored_object_problems(kubernetes, Version(1, 34, 3), target)]

        assert causes(Version(1, 35, 0)) == []
        path = f"/apis/{migrations}/storageversionmigrations"
        migration = {"metadata": {"name": "a"}, "spec": {"resource": {"version": "v1", "resource": "secrets"}}}
        assert api.call("POST", path, migration)[0] == 201
        assert causes(Version(1, 35, 0)) == ["Kubernetes v1.35 cannot read its stored objects: a"]
        assert causes(Version(1, 34, 4)) == []
        assert api.call("DELETE", f"{path}/a")[0] == 200
        assert causes(Version(1, 35, 0)) == []


def test_only_a_real_leader_that_stays_up_counts_as_renewing_its_lease(servers):
    with servers.api_server({}) as (server, api):
        assert server.outcome(api.is_ready) is True
        kubeconfig = kubeconfig_for(
            {"server": api.url, "certificate-authority": str(api.certificate)}, {"token": TOKEN}
        )
        (servers.folder / "kubeconfig").write_text(json.dumps(kubeconfig))

        def outcome(name, flags):
            def lease():
                status, body = api.call("GET", f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{name}")
                return json.loads(body)["spec"] if status == 200 else None

            own = {"kubeconfig": "kubeconfig", "secure-port": 0, "leader-elect-resource-name": name}
            own |= {"allocate-node-cidrs": "true", "cluster-cidr": "10.244.0.0/16", "flex-volume-plugin-dir": "flex"}
            own |= {"controllers": "node-ipam-controller,persistentvolume-binder-controller"}
            with servers._running("kube-controller-manager", own | flags) as manager:
                first = wait_until(lease, "a leader", 60)
                return manager.outcome(lambda: is_renewed(first, lease())), is_renewed(first, lease())

        assert outcome("masks", {"node-cidr-mask-size": 24, "node-cidr-mask-size-ipv4": 24}) == ("exits", False)
        assert outcome("template", {"pv-recycler-pod-template-filepath-nfs": "absent"}) == ("exits", False)
        assert outcome("sound", {}) == (True, True)
