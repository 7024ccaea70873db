"""The README's steps for real machines, word for word, against blank machines in a namespace with only loopback."""

import re
import shlex
import sys
import sysconfig
from pathlib import Path

import pytest

from lab import programs
from support.lab import BIN
from support.paths import ROOT
from support.rehearsal import UserMachine, needs_namespaces

pytestmark = [needs_namespaces, pytest.mark.extended, pytest.mark.long]

# The draft lists every host under both groups. This gives the first three to one, and the last three to the other.
EDITOR = r"""#!/bin/sh
awk '/^ +# node-/ { seen++; if (seen <= 3 || seen > 9) sub(/# /, "") } { print }' "$1" >"$1.new" && mv "$1.new" "$1"
"""


def readme_steps(tarball):
    section = (ROOT / "README.md").read_text().partition("## On real machines")[2]
    steps = re.findall(r"^\$ (.*)", re.search(r"```console\n(.*?)```", section, re.DOTALL)[1], re.MULTILINE)
    return [step.replace(f"/path/to/{tarball.name}", shlex.quote(str(tarball))) for step in steps]


def laptop(user):
    """Return the shell commands for an empty home, a PATH without talosctl, and local stand-ins for the registries."""
    tools = user.root / "tools"
    tools.mkdir()
    (tools / "python3").symlink_to(Path(sys.executable).resolve())
    (tools / "kubectl").symlink_to(BIN / "kubectl")
    (tools / "editor").write_text(EDITOR)
    (tools / "editor").chmod(0o755)
    dependency = Path(sysconfig.get_path("purelib"), "ansible_collections", "kubernetes")
    return [
        f"export PATH={shlex.quote(str(tools))}:/usr/bin:/bin EDITOR=editor",
        f"export PIP_NO_INDEX=1 PIP_FIND_LINKS={shlex.quote(str(BIN.parent / 'wheels'))}",
        'export HOME="$(mktemp -d)"',
        "mkdir -p ~/.ansible/collections/ansible_collections",
        f"cp -R {shlex.quote(str(dependency))} ~/.ansible/collections/ansible_collections",
        "if command -v talosctl; then exit 1; fi",
    ]


def test_the_readmes_steps_build_a_cluster_from_an_empty_folder(tmp_path):
    user = UserMachine(tmp_path)
    user.run(sys.executable, ROOT / "tools" / "dist.py", tmp_path / "dist")
    (tarball,) = (tmp_path / "dist").iterdir()
    steps, version = readme_steps(tarball), "v1.14.0"
    if not programs.own_talosctl(14):
        # Like a mirror with one release, the lab has only this client to serve, so discover must ask for it.
        version = "v1.12.6"
        steps = [f"{step} -e talos_version={version}" if "bronze.talos.discover" in step else step for step in steps]
    afterwards = ["ansible-playbook site.yml", 'find "${XDG_CACHE_HOME:-$HOME/.cache}/bronze-talos/downloads" -type f']
    script = "\n".join([*laptop(user), *steps, *afterwards])

    run = user.rehearse(script, "--blank", "6", "--talos-version", version)

    plan, build, second_run = re.findall(r"^Done in .*", run.output, re.MULTILINE)[-3:]
    assert ("Would change" in plan, "Changed" in build, "Nothing changed" in second_run) == (True, True, True)
    assert len(re.findall(r"^node-\w+ +Ready ", run.output, re.MULTILINE)) == 6
    assert re.search(rf"/downloads/.*{version}.*talosctl", run.output)
    run.says("The rehearsal passed")
