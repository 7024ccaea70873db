"""Runs `behind_real_proxies.py` in a network namespace that has no way out."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lab.network import IPV6_BLOCKS

pytestmark = [pytest.mark.extended, pytest.mark.long]

SETUP = (
    f"ip link set lo up && ip route add local {IPV6_BLOCKS} dev lo && echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind"
    " && ip link add name trial type veth && ip link delete trial"
)


def in_namespace(*command):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", f'{SETUP} && exec "$@"', "sh", *map(str, command)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(isolated, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("proxy", ["microsocks", "tinyproxy"])
def test_a_cluster_behind(tmp_path, proxy):
    if missing := [name for name in (proxy, "tinyproxy", "unshare", "nsenter", "ip") if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not installed")
    if in_namespace("true").returncode:
        pytest.skip("this machine gives no network namespace with IPv6 and veth")
    tests = Path(__file__).with_name("behind_real_proxies.py")
    done = in_namespace(sys.executable, "-m", "pytest", "-x", "-k", proxy, f"--basetemp={tmp_path / 'run'}", tests)
    assert done.returncode == 0, done.stdout + done.stderr
