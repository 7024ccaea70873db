import os
import sys

import pytest

from ansible_collections.bronze.talos.plugins.module_utils._clients import secret_paths
from ansible_collections.bronze.talos.plugins.module_utils._clients.program import Piped, Program
from ansible_collections.bronze.talos.plugins.module_utils._clients.talosctl import Talosctl

SECRET = "marker " * 20_000


@pytest.mark.skipif(not secret_paths.CAN_REOPEN_DESCRIPTORS, reason="it needs Linux")
def test_a_secret_handed_to_a_program_can_be_read_twice_and_has_no_name():
    script = "import os, sys; p = sys.argv[1]; print(len(open(p).read()), len(open(p).read()), os.stat(p).st_nlink)"
    output = Program(sys.executable, "", os.environ).run(["-c", script, Piped(SECRET)])
    assert output.stdout.split() == [str(len(SECRET)), str(len(SECRET)), "0"]


def test_talosctl_is_given_no_proxy(tmp_path):
    (tmp_path / "talosctl").symlink_to("/usr/bin/env")
    proxies = dict.fromkeys(
        ("https_proxy", "HTTPS_PROXY", "http_proxy", "ALL_PROXY", "grpc_proxy"), "http://proxy.example"
    )
    given = Talosctl({"PATH": str(tmp_path), "LANG": "C", **proxies}).program.run([]).stdout
    assert "LANG=C" in given
    assert "proxy.example" not in given
