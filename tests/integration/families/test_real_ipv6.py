"""The IPv6-only cluster once more, with the real talosctl and servers in a network namespace that has no way out."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lab.network import IPV6_BLOCKS

pytestmark = [pytest.mark.extended, pytest.mark.long]

SETUP = f"ip link set lo up && ip route add local {IPV6_BLOCKS} dev lo && echo 1 >/proc/sys/net/ipv6/ip_nonlocal_bind"


def in_namespace(*command):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", f'{SETUP} && exec "$@"', "sh", *map(str, command)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run(
        isolated, env={**environment, "BRONZE_REAL_LAB": "1"}, capture_output=True, text=True, check=False
    )


def test_the_life_of_an_ipv6_only_cluster(tmp_path):
    if not shutil.which("unshare") or in_namespace("true").returncode:
        pytest.skip("this machine gives no network namespace with IPv6")
    tests = Path(__file__).with_name("test_ipv6_only.py")
    done = in_namespace(sys.executable, "-m", "pytest", "--exitfirst", f"--basetemp={tmp_path / 'run'}", tests)
    assert done.returncode == 0, done.stdout + done.stderr
