"""A route while the inventory has a machine that site.yml has yet to install."""

import pytest

from support.lab import Lab
from support.network import Network
from support.routes import FOLLOW


@pytest.mark.extended
def test_a_step_of_cilium_installs_no_control_plane(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, spare=1, no_storage=True) as lab:
        network = Network(lab)
        network.set(**network.cilium("1.19.90"), talos_gitops="none", **FOLLOW)
        network.run("site")
        network.set(**network.cilium("1.20.90"))
        network.add_host("talos_controlplane", "cp2", ansible_host=lab.address("spare1"))
        network.fail("upgrade").says("cp2: the route: its step Cilium 1.19.90 to 1.20.90 needs every control plane")
        network.drop_host("cp2")
        network.run("upgrade")
        assert network.running_version() == "1.20.90"
        assert {call["host"] for call in lab.writes()} == {"cp1"}
