"""The commands of the README and of "Getting started" work, and print what those pages show."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml

from lab import programs
from support.drafts import NewProject, with_roles
from support.lab import BIN, Lab
from support.manual import README, File, first_hour, steps_of
from support.paths import ROOT
from support.rehearsal import UserMachine, needs_namespaces

pytestmark = pytest.mark.long

# The draft lists four hosts under both groups. This gives the first three to one, and the last to the other.
EDITOR = r"""#!/bin/sh
awk '/^ +# node-/ { seen++; if (seen <= 3 || seen == 8) sub(/# /, "") } { print }' "$1" >"$1.new" && mv "$1.new" "$1"
"""
NEXT_STEP = "=== next step ==="


def test_the_playbooks_print_what_the_pages_show(tmp_path):
    """In memory, the collection is installed already, and two machines have the lab's own addresses and servers."""
    with Lab(tmp_path, controlplanes=1, workers=1, in_memory=True) as lab:
        project, stated = NewProject(tmp_path / "new"), yaml.safe_load(lab.inventory.read_text())["all"]["vars"]
        del project.environment["ANSIBLE_STDOUT_CALLBACK"]
        of_the_lab = {name: value for name, value in stated.items() if name.endswith(("_repo", "_factory"))}
        of_the_lab |= {name: stated[name] for name in ("talos_cilium_version", "talos_argocd_version")}
        addresses = ",".join(map(lab.address, lab.machines()))

        for step in first_hour():
            if isinstance(step, File):
                (project.directory / step.path).write_text(step.content)
            elif step.line.startswith("$EDITOR"):
                *controlplanes, worker = yaml.safe_load(project.inventory.read_text())["all"]["hosts"]
                project.inventory.write_text(with_roles(project.inventory.read_text(), controlplanes, [worker]))
            elif step.line.startswith("ansible-playbook"):
                _, playbook, *options = shlex.split(step.line.replace("192.0.2.0/24", addresses))
                step.assert_printed(project.run(playbook.removeprefix("bronze.talos."), *options, **of_the_lab).output)

        assert len(lab.get("nodes")) == 2
        assert lab.audit() == []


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


def typed(step, tarball, version):
    if isinstance(step, File):
        return f"printf %s {shlex.quote(step.content)} >{step.path}"
    if "bronze.talos.discover" in step.line and version != "v1.14.0":
        # Like a mirror with one release, the lab has only this client to serve, so discover must ask for it.
        return f"{step.line} -e talos_version={version}"
    return step.line.replace(f"/path/to/{tarball.name}", shlex.quote(str(tarball)))


@needs_namespaces
@pytest.mark.extended
def test_the_commands_build_a_cluster_word_for_word_from_an_empty_folder(tmp_path):
    user = UserMachine(tmp_path)
    user.run(sys.executable, ROOT / "tools" / "dist.py", tmp_path / "dist")
    (tarball,) = (tmp_path / "dist").iterdir()
    steps, version = first_hour(), "v1.14.0" if programs.own_talosctl(14) else "v1.12.6"
    script = laptop(user)
    for step in steps:
        script += [f"echo {NEXT_STEP}", typed(step, tarball, version)]
    script += [f"echo {NEXT_STEP}", "ansible-playbook site.yml"]
    script += ['find "${XDG_CACHE_HOME:-$HOME/.cache}/bronze-talos/downloads" -type f']

    run = user.rehearse("\n".join(script), "--blank", "4", "--talos-version", version)

    print(run.output)
    _, *outputs, afterwards = run.output.split(NEXT_STEP)
    for step, output in zip(steps, outputs, strict=True):
        if not isinstance(step, File):
            step.assert_printed(output)
    assert len(re.findall(r"^node-\w+ +Ready ", run.output, re.MULTILINE)) == 4
    assert "Nothing changed" in afterwards
    assert re.search(rf"/downloads/.*{version}.*talosctl", afterwards)
    run.says("The rehearsal passed")


@pytest.mark.extended
def test_the_readmes_demo_builds_a_cluster_of_six():
    demo, suite = (step.line for step in steps_of(README) if step.line.startswith("make "))
    assert suite == "make test"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}

    done = subprocess.run(
        shlex.split(demo), cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert len(re.findall(r"^(?:cp|w)\d +Ready ", done.stdout, re.MULTILINE)) == 6
