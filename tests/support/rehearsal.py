"""A user's project, and `lab rehearse` run on it."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from support.lab import BIN
from support.project import Run

CLUSTER = {
    "talos_cluster_name": "prod",
    "talos_endpoint": "https://192.0.2.11:6443",
    "talos_version": "v1.12.6",
    "talos_config_contract": "v1.12",
    "talos_kubernetes_version": "v1.34.3",
    "talos_install_disk": "/dev/sda",
    "talos_schedule_on_controlplanes": True,
}
# A mistake should not cost a quarter of an hour.
SITE = "ansible-playbook bronze.talos.site -e talos_wait_timeout=90"
NO_DRIFT = "ansible-playbook bronze.talos.plan -e talos_fail_on_drift=true"


def _has_namespaces():
    try:
        return not subprocess.run(["unshare", "-Urnpf", "--mount-proc", "true"], capture_output=True).returncode
    except FileNotFoundError:
        return False


needs_namespaces = pytest.mark.skipif(not _has_namespaces(), reason="this machine forbids user namespaces")


def contents(folder):
    """Every path under the folder, with its mode and its bytes or its link's target."""

    def content(path):
        if path.is_symlink():
            return path.readlink()
        return path.read_bytes() if path.is_file() else None

    return {path: (path.lstat().st_mode, content(path)) for path in Path(folder).rglob("*")}


class UserMachine:
    """`root` holds the user's home, their project, and whatever else a test adds."""

    def __init__(self, root):
        self.root, self.home, self.project, self.lab = root, root / "home", root / "my project", BIN / "lab"
        for folder in (self.home, self.project, root / "tmp"):
            folder.mkdir()
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "XDG_"))}
        self.environment = inherited | {
            "HOME": str(self.home),
            "TMPDIR": str(root / "tmp"),
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "ANSIBLE_NOCOLOR": "1",
        }

    def write(self, name, content):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        return path

    def write_inventory(self, controlplanes=None, workers=None, **variables):
        groups = {"talos_controlplane": controlplanes or {"cp1": {"ansible_host": "192.0.2.11"}}}
        groups["talos_worker"] = workers or {}
        children = {group: {"hosts": hosts} for group, hosts in groups.items()}
        self.write("inventory.yml", {"all": {"vars": CLUSTER | variables, "children": children}})
        self.write("ansible.cfg", "[defaults]\ninventory = inventory.yml\nforks = 10\n")
        (self.project / "clusters/prod").mkdir(parents=True, exist_ok=True)

    def start(self, *command):
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.project,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *command, code=0):
        with self.start(*command) as process:
            output = process.communicate()[0]
        assert "Traceback" not in output, output
        assert process.returncode == code, output
        return Run(process.returncode, output)

    def rehearse(self, script, *options, code=0):
        return self.run(self.lab, "rehearse", *options, ".", "--", "sh", "-euc", script, code=code)
