"""Changes to the pod and service subnets of a node that runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ..._base.errors import Problem, Unreadable
from ..._base.yaml_text import dig
from ..._clients.kubernetes import NODE
from ..._config import safety, subnets
from ..._config.compare import Difference
from ..._talos.firewall import Subnet
from ..._talos.machine_config import MachineConfig
from ..session import Session


def subnet_change_problems(
    read_use: Callable[[], subnets.Use],
    running: MachineConfig,
    wanted: MachineConfig,
    differences: Sequence[Difference],
) -> Iterator[Problem]:
    if subnets.takes_away(running, wanted):
        yield from safety.subnet_change_problems(running, wanted, differences, read_use())


def read_subnet_use(session: Session) -> subnets.Use:
    held: list[Subnet] = []
    # A bad subnet may be the reason why the API is down, and the configs must then decide alone.
    with suppress(Unreadable):
        texts = (text for node in session.kubernetes.find(NODE) for text in dig(node, "spec", "podCIDRs", default=[]))
        held = [subnet for text in texts if (subnet := subnets.parse_subnet(text))]
    return subnets.Use(len(session.all_nodes()), held)
