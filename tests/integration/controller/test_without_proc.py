"""The way that secrets take on macOS, with the real ansible-playbook and talosctl on a Linux that has no /proc."""

import shutil
import subprocess

import pytest

from lab import programs
from support.lab import Lab, needs_talosctl
from support.leaks import SECRET_PATCH, assert_no_secret_escaped
from support.proxies import PrefixedProject
from support.rolling import Rolling

pytestmark = [pytest.mark.extended, pytest.mark.long]

SETUP = 'mount -t tmpfs none /proc && ulimit -S -n 256 && exec "$@"'
LIKE_MACOS = ["unshare", "--map-root-user", "--mount", "sh", "-c", SETUP, "sh"]
# Before each call of talosctl: its arguments and environment, and every file in a temporary folder at that moment.
SPY = """\
{{ echo "$@"; export -p; }} >>{seen}
find "$TMPDIR"/bronze-talos-* -type f ! -name 'snapshot*' >>{files} 2>/dev/null"""


@pytest.mark.parametrize(
    ("minor", "start", "target"),
    [
        pytest.param(13, "v1.13.8", "v1.13.9", marks=needs_talosctl(13)),
        # talosctl 1.14 opens its config twice only for a node that is older than 1.13.
        pytest.param(14, "v1.12.6", "v1.12.7", marks=needs_talosctl(14)),
    ],
)
def test_site_an_upgrade_and_a_restore_work_and_leave_no_secret(tmp_path, minor, start, target):
    if not shutil.which("unshare") or subprocess.run([*LIKE_MACOS, "true"], capture_output=True).returncode:
        pytest.skip("this machine gives no mount namespace")
    options = {"controlplanes": 1, "workers": 1, "no_storage": True, "talos_version": start}
    with Lab(tmp_path, in_memory=False, **options) as lab:
        cluster, project = Rolling(lab), PrefixedProject(lab.directory, LIKE_MACOS)
        project.write("group_patches/all/secrets.yaml", SECRET_PATCH % ("MARKER-one", "MARKER-two"))
        assert_no_secret_escaped(project, project.run("site", "--diff", "-vvvv"))
        seen, files = project.temporary / "seen", tmp_path / "files"
        project.spy_on_talosctl(programs.own_talosctl(minor), SPY.format(seen=seen, files=files))
        project.set("w1", talos_version=target)
        cluster.new_writes()

        assert_no_secret_escaped(project, project.run("upgrade", "--diff", "-vvvv"))

        assert cluster.restarted() == ["w1"]
        assert target in lab.get("node", "w1")["status"]["nodeInfo"]["osImage"]

        lab.kubectl("create", "configmap", "treasure")
        project.run("backup", talos_backup_dir=str(tmp_path / "backups"))
        [snapshot] = (tmp_path / "backups").glob("*.snapshot")
        lab.kubectl("delete", "configmap", "treasure")
        lab.expect("quorum-lost", "reboot-without-a-drain")
        project.run("restore", talos_snapshot=str(snapshot), talos_confirm="lab", talos_allow="downtime")

        assert lab.get("configmap", "treasure", "default")
        assert lab.audit() == []
        assert f"--talosconfig {project.temporary}/bronze-talos-" in seen.read_text()
        assert "/dev/fd" not in seen.read_text()
        assert files.read_text() == ""
        assert list(project.temporary.glob("bronze-talos-*")) == []
