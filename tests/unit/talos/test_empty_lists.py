import pytest

from ansible_collections.bronze.talos.plugins.module_utils._base.versions import Minor
from ansible_collections.bronze.talos.plugins.module_utils._talos.empty_lists import with_empty_lists
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig

RESOLVER = "kind: ResolverConfig\n"
EMPTY, ONE = RESOLVER + "searchDomains: {domains: []}\n", RESOLVER + "searchDomains: {domains: [example.com]}\n"


@pytest.mark.parametrize(
    ("inputs", "written", "kept"),
    [
        ([RESOLVER, EMPTY], RESOLVER, EMPTY),
        ([EMPTY, "debug: true"], RESOLVER, EMPTY),
        ([RESOLVER, EMPTY, ONE], ONE, ONE),
        ([EMPTY, RESOLVER + "searchDomains: {$patch: delete}"], RESOLVER, RESOLVER),
        ([EMPTY, RESOLVER + "$patch: delete", RESOLVER], RESOLVER, RESOLVER),
        ([EMPTY, RESOLVER + "hostDNS: {$patch: delete}"], RESOLVER, EMPTY),
        (["machine: {network: {searchDomains: []}}"], "machine: {}", "machine: {network: {searchDomains: []}}"),
    ],
)
def test_an_empty_list_stays_until_it_is_filled_or_deleted(inputs, written, kept):
    assert MachineConfig(with_empty_lists(written, inputs, Minor(1, 14))).documents == MachineConfig(kept).documents


def test_a_list_whose_emptiness_means_nothing_yet_is_left_out_as_before():
    assert with_empty_lists(RESOLVER, [EMPTY], Minor(1, 13)) == RESOLVER
