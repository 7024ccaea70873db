"""We refuse subnets exactly if the real API server or the leading controller manager fails on them."""

import os
import random

import pytest

from support.control_plane_programs import ControlPlane
from support.subnet_cases import MANAGER_FINDINGS, MASK, MASK_4, MASK_6, SERVER_FINDINGS, SERVICE_FLAG, Case

pytestmark = [pytest.mark.extended, pytest.mark.long]

FIRST_SEED = int(os.environ.get("BRONZE_SUBNET_SEED", "0"))
# The first addresses and the prefix lengths that are drawn, by family. Pods and Services never overlap.
PODS = {
    4: (["10.128.0.0", "10.244.0.1"], [9, 16, 16, 16, 22, 23, 24, 25]),
    6: (["fd00:10::", "fd00:11::"], [47, 48, 56, 56, 62, 63, 64, 104]),
}
SERVICES = {
    4: (["10.96.0.0", "10.64.0.1"], [10, 12, 12, 16, 28, 29, 30]),
    6: (["fd00:96::", "fd00:97::"], [56, 63, 64, 107, 108, 112, 125, 126]),
}
FAMILIES = [[4]] * 6 + [[6]] * 3 + [[4, 6]] * 4 + [[6, 4]] * 2 + [[4, 4], [6, 6], [4, 6, 4]]
MASKS = {MASK: [0, 16, 24, 25, 26, 64, 120], MASK_4: [0, 15, 24, 25, 32, 33], MASK_6: [0, 56, 64, 65, 80, 120, 129]}


def draw_subnets(dice, pool):
    return [f"{dice.choice(pool[family][0])}/{dice.choice(pool[family][1])}" for family in dice.choice(FAMILIES)]


def draw_case(seed):
    dice = random.Random(seed)
    manager = {flag: str(dice.choice(sizes)) for flag, sizes in MASKS.items() if dice.random() < 0.25}
    server = {}
    for chance, flags, name, value in (
        (0.2, manager, "cluster-cidr", ",".join(draw_subnets(dice, PODS))),
        (0.1, manager, SERVICE_FLAG, ",".join(draw_subnets(dice, SERVICES))),
        (0.05, manager, "allocate-node-cidrs", "false"),
        (0.05, manager, "controllers", "-node-ipam-controller"),
        (0.3, server, SERVICE_FLAG, ",".join(draw_subnets(dice, SERVICES))),
        (0.2, server, "feature-gates", "DisableAllocatorDualWrite=false"),
        (0.2, server, "advertise-address", dice.choice(["192.0.2.11", "2001:db8::11"])),
    ):
        if dice.random() < chance:
            flags[name] = value
    pods, services = " ".join(draw_subnets(dice, PODS)), " ".join(draw_subnets(dice, SERVICES))
    return Case(pods, services, manager, server, talos=dice.choice([13, 14]), nodes=dice.randint(1, 5))


def cases(findings, seeds):
    known = [pytest.param(case, id=f"finding{index}") for index, (case, _) in enumerate(findings)]
    return known + [pytest.param(draw_case(seed), id=f"seed{seed}") for seed in range(FIRST_SEED, FIRST_SEED + seeds)]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    control_plane = ControlPlane(tmp_path_factory.mktemp("programs"))
    with control_plane.etcd():
        yield control_plane


@pytest.fixture(scope="module")
def api(programs):
    with programs.api_server(Case().server_flags()) as (program, api):
        assert program.outcome(api.is_ready) is True, program.log
        yield api


@pytest.mark.parametrize("case", cases(SERVER_FINDINGS, seeds=15))
def test_the_api_server_agrees(programs, case):
    verdict, problems = programs.server_verdict(case.server_flags()), case.server_problems()
    assert (verdict != "runs") == bool(problems), (verdict, problems, case.server_flags())


@pytest.mark.parametrize("case", cases(MANAGER_FINDINGS, seeds=60))
def test_the_leading_controller_manager_agrees(programs, api, case):
    verdict, problems = programs.manager_verdict(api, case.manager_flags(), case.nodes), case.manager_problems()
    assert (verdict != "runs") == bool(problems), (verdict, problems, case.manager_flags(), case.nodes)
