import json

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._config import impact as table
from ansible_collections.bronze.talos.plugins.module_utils._config.changes import describe
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.impact import Impact
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.origins import with_sources
from ansible_collections.bronze.talos.plugins.module_utils._config.patches.patch import Origin, parse_patches
from ansible_collections.bronze.talos.plugins.module_utils._config.safety import change_problems
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig
from lab.upstream import upstream_file

OLDER, NEWEST = Minor(1, 13), Minor(1, 14)
MAIN = "version: v1alpha1\n"
VOLUME = "---\nkind: UserVolumeConfig\nname: data\nprovisioning: {maxSize: %s}"


def differences(before, after):
    return compare(MachineConfig(MAIN + before), MachineConfig(MAIN + after))


@pytest.mark.parametrize(
    ("before", "after", "impact", "in_try_mode"),
    [
        ("", "machine: {nodeLabels: {a: b}}", Impact.LIVE, False),
        ("", "machine: {certSANs: [a.example]}", Impact.LIVE, False),
        ("machine: {certSANs: [a.example]}", "machine: {certSANs: []}", Impact.LIVE, True),
        ("", "machine: {sysctls: {vm.swappiness: '1'}}", Impact.LIVE, False),
        ("", "machine: {sysctls: {net.ipv4.conf.all.rp_filter: '1'}}", Impact.LIVE, True),
        ("", "---\nkind: LinkConfig\nname: eth0", Impact.LIVE, True),
        ("", "---\nkind: NetworkDefaultActionConfig\ningress: block", Impact.LIVE, True),
        ("", "cluster: {apiServer: {extraArgs: {v: '2'}}}", Impact.RESTART, False),
        ("", "---\nkind: KubeletConfig\nimage: x", Impact.RESTART, False),
        ("machine: {install: {disk: a}}", "machine: {install: {disk: b}}", Impact.INSTALL, False),
        ("", "machine: {env: {A: b}}", Impact.REBOOT, False),
        ("", "cluster: {etcd: {extraArgs: {a: b}}}", Impact.REBOOT, False),
        ("", "machine: {features: {unheardOf: true}}", Impact.REBOOT, False),
        ("", "---\nkind: UnheardOfConfig", Impact.REBOOT, False),
        ("", "machine: {kernel: {modules: [{name: nbd}]}}", Impact.LIVE, False),
        ("machine: {kernel: {modules: [{name: nbd}]}}", "", Impact.REBOOT, False),
        ("", VOLUME % "1GB", Impact.LIVE, False),
        (VOLUME % "1GB", VOLUME % "2GB", Impact.INSTALL, False),
        (VOLUME % "1GB", "", Impact.REBOOT, False),
        ("", "---\nkind: TCPProbeConfig\nname: gateway", Impact.LIVE, False),
        ("", "---\nkind: LVMVolumeGroupConfig\nname: a", Impact.LIVE, False),
        (
            VOLUME.replace("UserVolume", "RAIDArray") % 1,
            VOLUME.replace("UserVolume", "RAIDArray") % 2,
            Impact.REBOOT,
            False,
        ),
    ],
)
def test_impact_is_judged_by_path(before, after, impact, in_try_mode):
    (change,) = (describe(difference, [], OLDER) for difference in differences(before, after))
    assert (change.impact, change.can_cut_off) == (impact, in_try_mode)


NODE = "---\nkind: KubeNodeConfig\n"


@pytest.mark.parametrize(
    ("before", "after", "older", "newest"),
    [
        ("", "machine: {registries: {config: {r: {auth: {username: a}}}}}", Impact.REBOOT, Impact.RESTART),
        ("---\nkind: RegistryAuthConfig\nname: r", "", Impact.REBOOT, Impact.RESTART),
        ("", "machine: {registries: {config: {auth: {tls: {insecureSkipVerify: true}}}}}", Impact.LIVE, Impact.LIVE),
        ("", "machine: {registries: {mirrors: {r: {endpoints: [a]}}}}", Impact.LIVE, Impact.LIVE),
        ("", "machine: {nodeTaints: {a: NoSchedule}}", Impact.LIVE, Impact.RESTART),
        ("", "machine: {features: {kubePrism: {port: 1}}}", Impact.RESTART, Impact.RESTART),
        ("", "cluster: {externalCloudProvider: {enabled: true}}", Impact.RESTART, Impact.RESTART),
        (NODE, NODE + "labels: {a: b}\nannotations: {a: b}", Impact.LIVE, Impact.LIVE),
        (
            NODE,
            NODE + "nodeIP: {validSubnets: [a]}\ntaints: {a: b}\nskipNodeRegistration: true",
            Impact.RESTART,
            Impact.RESTART,
        ),
    ],
)
def test_what_restarts_the_kubelet_or_containerd_depends_on_the_node(before, after, older, newest):
    for talos, expected in ((OLDER, older), (NEWEST, newest)):
        found = {
            (table.impact_of(each, talos), table.restarts_kubelet(each, talos)) for each in differences(before, after)
        }
        assert found == {(expected, expected is Impact.RESTART)}


@pytest.mark.parametrize("version", ["v1.12", "v1.13", "v1.14"])
def test_no_kind_of_document_is_judged_by_default(version):
    schema = upstream_file(f"talos-config-{version}.schema.json") or pytest.skip("upstream's schema is not at hand")
    definitions = json.loads(schema.read_text())["$defs"].values()
    kinds = {kind for each in definitions for kind in each.get("properties", {}).get("kind", {}).get("enum", ())}
    lists = [
        *(prefixes for _, prefixes in table.IMPACTS),
        table.KUBELET,
        table.CONTAINERD,
        table.DATA_VOLUMES,
        table.REGISTRY_DOCUMENTS,
    ]
    judged = {path[0] for prefixes in lists for path in prefixes}
    # The schemas drop "Config" from two names.
    assert {kind for kind in kinds if not {kind, f"{kind}Config"} & judged} == set()


def test_a_changed_value_names_the_last_patch_that_sets_it_and_a_list_item_the_patch_that_adds_it():
    texts = {
        "a.yaml": "machine: {certSANs: [a], sysctls: {k: '1'}}",
        "b.yaml": "machine: {certSANs: [b], sysctls: {k: '2'}}",
    }
    patches = [patch for name, text in texts.items() for patch in parse_patches(Origin("host", name), text)]
    found = differences("machine: {certSANs: [b]}", "machine: {certSANs: [a, b], sysctls: {k: '2'}}")
    assert [line for difference in found for line in describe(difference, patches, OLDER).lines()] == [
        "@@ machine.certSANs (live; host: a.yaml)",
        "+ - a",
        "@@ machine.sysctls.k (live; host: b.yaml)",
        "+ '2'",
    ]


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("machine: {ca: {crt: a}}", "machine: {ca: {crt: b}}", "never changed"),
        ("cluster: {secretboxEncryptionSecret: a}", "", "never changed"),
        ("---\nkind: VolumeConfig\nname: STATE\nencryption: {provider: luks2}", "", "never changed"),
        ("machine: {type: worker}", "machine: {type: controlplane}", "cannot change its role"),
        ("cluster: {network: {dnsDomain: a}}", "cluster: {network: {dnsDomain: b}}", "fixed once"),
    ],
)
def test_some_changes_are_always_refused(before, after, words):
    (problem,) = change_problems(differences(before, after), "a", "a", may_rename=True)
    assert words in problem.cause


@pytest.mark.parametrize(
    ("before", "after", "place", "way_out"),
    [
        ("", "machine: {systemDiskEncryption: {ephemeral: %s}}", "machine.systemDiskEncryption", "reinstall"),
        ("", "---\nkind: VolumeConfig\nname: EPHEMERAL\nencryption: %s", "VolumeConfig/EPHEMERAL", "reinstall"),
        (VOLUME % "1GB", VOLUME % "1GB" + "\nencryption: %s", "UserVolumeConfig/data.encryption", "another name"),
    ],
)
def test_new_encryption_is_refused_once_with_its_file_and_a_way_out(before, after, place, way_out):
    after %= "{provider: luks2, keys: [{slot: 0, nodeID: {}}]}"
    found = with_sources(differences(before, after), parse_patches(Origin("host", "luks.yaml"), after))
    (problem,) = change_problems(found, "a", "a", may_rename=True)
    assert problem.subject == f"luks.yaml: {place}"
    assert "encrypted when it is created" in problem.cause
    assert way_out in problem.remedy


def test_a_new_role_is_not_reported_as_the_keys_that_come_with_it():
    worker = "machine: {type: worker, ca: {crt: a}}"
    controlplane = "machine: {type: controlplane, ca: {crt: a, key: b}}\ncluster: {serviceAccount: {key: c}}"
    (problem,) = change_problems(differences(worker, controlplane), "a", "a", may_rename=True)
    assert "cannot change its role to controlplane. Put the host back in talos_worker" in str(problem)


def test_another_bundle_is_one_problem():
    before, after = (f"machine: {{token: {each}}}\ncluster: {{secret: {each}}}" for each in "ab")
    (problem,) = change_problems(differences(before, after), "a", "a", may_rename=True)
    assert problem.subject == "machine.token, cluster.secret"


def test_a_rename_needs_consent():
    assert "from old to new" in next(change_problems([], "old", "new", may_rename=False)).cause
    assert not list(change_problems([], "old", "new", may_rename=True))


@pytest.mark.parametrize(
    ("after", "restarted"),
    [
        ("cluster: {scheduler: {image: newer}}", "apiserver scheduler"),
        ("---\nkind: KubeSchedulerConfig\nimage: newer", "apiserver scheduler"),
        ("cluster: {controllerManager: {image: newer}}", "controller-manager"),
        ("cluster: {externalCloudProvider: {enabled: true}}", "apiserver controller-manager"),
        ("machine: {features: {kubePrism: {port: 7446}}}", "apiserver controller-manager scheduler"),
        ("cluster: {apiServer: {certSANs: [a.example]}}", "apiserver controller-manager scheduler"),
        ("cluster: {proxy: {image: newer}}", ""),
    ],
)
def test_a_change_restarts_the_static_pods_that_carry_its_version(after, restarted):
    (difference,) = differences("", after)
    pods = [pod for pod, settings in table.STATIC_PODS.items() if table.concerns(difference, settings)]
    assert pods == [f"kube-{name}" for name in restarted.split()]
