import pytest

from ansible_collections.bronze.talos.plugins.module_utils._config.changes import describe
from ansible_collections.bronze.talos.plugins.module_utils._config.compare import compare
from ansible_collections.bronze.talos.plugins.module_utils._config.guards import change_problems
from ansible_collections.bronze.talos.plugins.module_utils._config.impact import Impact
from ansible_collections.bronze.talos.plugins.module_utils._config.patch import Origin, parse_patches
from ansible_collections.bronze.talos.plugins.module_utils._model.machine_config import MachineConfig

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
    ],
)
def test_impact_is_judged_by_path(before, after, impact, in_try_mode):
    (change,) = (describe(difference, []) for difference in differences(before, after))
    assert (change.impact, change.can_cut_off) == (impact, in_try_mode)


def test_a_changed_value_names_the_last_patch_that_sets_it_and_a_list_item_the_patch_that_adds_it():
    texts = {
        "a.yaml": "machine: {certSANs: [a], sysctls: {k: '1'}}",
        "b.yaml": "machine: {certSANs: [b], sysctls: {k: '2'}}",
    }
    patches = [patch for name, text in texts.items() for patch in parse_patches(Origin("host", name), text)]
    found = differences("machine: {certSANs: [b]}", "machine: {certSANs: [a, b], sysctls: {k: '2'}}")
    assert [line for difference in found for line in describe(difference, patches).lines()] == [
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
        ("cluster: {network: {podSubnets: [a]}}", "cluster: {network: {podSubnets: [b]}}", "fixed once"),
    ],
)
def test_some_changes_are_always_refused(before, after, words):
    (problem,) = change_problems(differences(before, after), "a", "a", may_rename=True)
    assert words in problem.cause


def test_a_rename_needs_consent():
    assert "from old to new" in next(change_problems([], "old", "new", may_rename=False)).cause
    assert not list(change_problems([], "old", "new", may_rename=True))
