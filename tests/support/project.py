"""A user's working directory: an inventory, a cluster folder, and ansible-playbook run from it."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from support.lab import BIN, lab_in, programs_path
from support.memory.ansible_process import InlineProcess


@dataclass
class Run:
    code: int
    output: str

    @property
    def text(self):
        """The output on one line, since Ansible wraps warnings and errors."""
        return " ".join(self.output.split())

    @property
    def changed(self):
        """The hosts that the recap shows as changed."""
        return {
            host for host, count in re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", self.output, re.M) if count != "0"
        }

    def artifact(self, name):
        """What `set_stats` has kept under this name. The run needs ANSIBLE_SHOW_CUSTOM_STATS."""
        stats = self.output.partition("CUSTOM STATS")[2].partition("RUN: ")[2]
        return json.JSONDecoder().raw_decode(stats)[0][name]

    def says(self, *phrases):
        for phrase in phrases:
            assert phrase in self.text, f"{phrase!r} is not in:\n{self.output}"
        return self


class Project:
    """Playbooks run in the test's process if the directory's lab is in memory, or if `in_process` is true."""

    def __init__(self, directory, cluster="lab", *, in_process=False):
        self.directory = Path(directory)
        self.in_process = in_process
        self.inventory = self.directory / "inventory.yml"
        self.cluster_dir = self.directory / "clusters" / cluster
        self.bin = BIN
        self.home = self.directory / "home"
        self.temporary = self.directory / "tmp"
        self.home.mkdir(parents=True, exist_ok=True)
        self.temporary.mkdir(exist_ok=True)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("ANSIBLE_", "XDG_"))}
        self.environment = {
            **inherited,
            "PATH": f"{programs_path()}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "TMPDIR": str(self.temporary),
            "ANSIBLE_NOCOLOR": "1",
            "ANSIBLE_FORKS": "10",
            # Its recap and its verbose results are what tests read.
            "ANSIBLE_STDOUT_CALLBACK": "default",
        }

    def command(self, playbook, *options, **variables):
        name = playbook if str(playbook).endswith(".yml") else f"bronze.talos.{playbook}"
        extra = ["--extra-vars", json.dumps(variables)] if variables else []
        return [
            str(self.bin / "ansible-playbook"),
            "--inventory",
            str(self.inventory),
            *map(str, [name, *options]),
            *extra,
        ]

    def start(self, playbook, *options, **variables):
        """In the background, as the leader of its own process group. Its output is on `stdout`."""
        command, lab = self.command(playbook, *options, **variables), lab_in(self.directory)
        if lab or self.in_process:
            return InlineProcess(command, self.directory, self.environment, lab)
        return subprocess.Popen(
            command,
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def attempt(self, playbook, *options, **variables):
        """`playbook` is one of the collection's, such as `site`, or a file. Keywords are extra variables."""
        with self.start(playbook, *options, **variables) as process:
            return self.finish(process)

    def finish(self, process):
        """Waits for the end of a run that was started."""
        try:
            output, _ = process.communicate(timeout=1200)
        except BaseException:
            if process.poll() is None:
                os.killpg(process.pid, 9)
            raise
        assert "Traceback" not in output, output
        assert "This is a bug" not in output, output
        assert "goroutine " not in output, output
        return Run(process.returncode, output)

    def run(self, playbook, *options, **variables):
        result = self.attempt(playbook, *options, **variables)
        assert result.code == 0, result.output
        return result

    def fail(self, playbook, *options, **variables):
        result = self.attempt(playbook, *options, **variables)
        assert result.code != 0, result.output
        return result

    def play(self, tasks, hosts="all", **keywords):
        """Write a user's own playbook, and return its path."""
        path = self.directory / "play.yml"
        path.write_text(yaml.safe_dump([{"hosts": hosts, "gather_facts": False, **keywords, "tasks": tasks}]))
        return path

    def write(self, name, content):
        """A file in the cluster folder, such as `group_patches/all/sans.yaml`."""
        path = self.cluster_dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def set(self, host=None, **variables):
        """Variables for all hosts, or for one. None removes a variable."""
        inventory = yaml.safe_load(self.inventory.read_text())
        groups = inventory["all"]["children"].values()
        hosts = {name: values for group in groups for name, values in (group.get("hosts") or {}).items()}
        target = hosts[host] if host else inventory["all"]["vars"]
        target.update(variables)
        for name in [name for name, value in variables.items() if value is None]:
            del target[name]
        self.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))

    def add_host(self, group, name, **variables):
        inventory = yaml.safe_load(self.inventory.read_text())
        members = inventory["all"]["children"].setdefault(group, {})
        members["hosts"] = {**(members.get("hosts") or {}), name: variables}
        self.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))

    def drop_host(self, name):
        """Gives its variables."""
        inventory = yaml.safe_load(self.inventory.read_text())
        (hosts,) = (group["hosts"] for group in inventory["all"]["children"].values() if name in group["hosts"])
        variables = hosts.pop(name)
        self.inventory.write_text(yaml.safe_dump(inventory, sort_keys=False))
        return variables

    def talosctl(self, address, *arguments):
        options = ["--talosconfig", self.cluster_dir / "out" / "talosconfig", "-e", address, "-n", address]
        if lab := lab_in(self.directory):
            done = lab.talosctl(*options, *arguments)
        else:
            command = ["talosctl", *options, *arguments]
            done = subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False)
        done.check_returncode()
        return done.stdout
