"""The part of a change that is tried before a reboot."""

import yaml

from ansible_collections.bronze.talos.plugins.module_utils._config.impact import with_network_of
from ansible_collections.bronze.talos.plugins.module_utils._talos.machine_config import MachineConfig


def config(*documents, **machine):
    return MachineConfig(yaml.safe_dump_all([{"version": "v1alpha1", "machine": machine}, *documents]))


def link(name, mtu):
    return {"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": name, "mtu": mtu}


def test_links_are_added_changed_and_removed_while_the_rest_stays():
    running = config(link("eth0", 1500), link("eth1", 1500), env={"A": "old"})
    wanted = config(link("eth0", 9000), link("eth2", 1500), env={"A": "new"})

    part = with_network_of(running, wanted)

    assert part.documents == config(link("eth0", 9000), link("eth2", 1500), env={"A": "old"}).documents


def test_the_hostname_and_other_sysctls_are_left_for_the_reboot():
    interfaces = [{"interface": "eth0", "addresses": ["192.0.2.7/24"]}]
    running = config(network={"hostname": "old", "nameservers": ["192.0.2.1"]}, certSANs=["a", "b"])
    wanted = config(
        network={"hostname": "new", "interfaces": interfaces},
        certSANs=["a"],
        sysctls={"net.ipv4.ip_forward": "0", "vm.swappiness": "1"},
    )

    assert with_network_of(running, wanted).main["machine"] == {
        "network": {"hostname": "old", "interfaces": interfaces},
        "certSANs": ["a"],
        "sysctls": {"net.ipv4.ip_forward": "0"},
    }


def test_the_running_config_is_not_changed():
    running = config(network={"nameservers": ["192.0.2.1"]})
    with_network_of(running, config(network={"nameservers": ["192.0.2.2"]}))
    assert running.main["machine"]["network"] == {"nameservers": ["192.0.2.1"]}
