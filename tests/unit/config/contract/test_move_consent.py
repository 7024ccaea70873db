from types import SimpleNamespace

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.contract import (
    contract_move,
    contract_problems,
)
from ansible_collections.bronze.talos.plugins.module_utils._cluster.record.format import Record


@pytest.mark.parametrize(
    ("moving_to", "wanted", "confirmed", "move", "told"),
    [
        ("", 12, 14, None, None),
        ("", 11, 11, None, "never lowered"),
        ("", 14, 13, ("contract v1.12 to v1.14", False), "talos_confirm_contract=v1.14"),
        ("", 14, 14, ("contract v1.12 to v1.14", True), "bronze.talos.upgrade`,"),
        ("v1.14", 14, 0, ("contract v1.12 to v1.14", True), "which finishes it"),
        ("v1.14", 12, 14, ("contract v1.14 back to v1.12", False), "talos_confirm_contract=v1.12"),
        ("v1.14", 13, 13, None, "Set it to v1.14"),
    ],
)
def test_what_the_record_and_the_inventory_ask_for(moving_to, wanted, confirmed, move, told):
    record = Record(
        contract="v1.12",
        journal={"contract_move": {"target": moving_to}} if moving_to else {},
        cni="flannel",
        kube_proxy="enabled",
    )
    settings = SimpleNamespace(config_contract=Minor(1, wanted), confirm_contract=Minor(1, confirmed))
    found = contract_move(record, settings)
    assert (found and (str(found), found.has_consent)) == move
    assert [told in str(each) for each in contract_problems(record, settings)] == [True] * bool(told)
    assert Record.from_config_map({"data": record.to_data()}).moving_to == moving_to
