import pytest

from ansible_collections.bronze.talos.plugins.module_utils._inventory.one_run import FOR_ONE_RUN, inventory_problems


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("talos_verify", "latest"),
        ("talos_snapshot", "etcd.db"),
        ("talos_rotate", ["all"]),
        ("talos_nodes", "w1"),
        ("talos_confirm", "lab"),
        ("talos_confirm_contract", 1.12),
        ("talos_confirm_cni", "cilium"),
        ("talos_confirm_kube_proxy", "replaced"),
        ("talos_allow", "downtime, Local_Data"),
        ("talos_allow", ["wipe_data_disks"]),
        ("talos_allow", "install_disk"),
    ],
)
def test_the_inventory_gives_no_order_and_no_consent(name, value):
    assert name in FOR_ONE_RUN
    [problem] = inventory_problems(name, value)
    assert f"-e {name}=" in problem.remedy


@pytest.mark.parametrize(
    ("name", "value"),
    [("talos_confirm", None), ("talos_verify", ""), ("talos_nodes", []), ("talos_allow", "downtime,rename")],
)
def test_blank_values_and_lasting_overrides_may_stay_there(name, value):
    assert not list(inventory_problems(name, value))
