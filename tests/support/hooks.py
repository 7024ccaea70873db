"""A user's talos_before_node_tasks and talos_after_node_tasks, which announce themselves in the run's output."""

import re

import yaml

from support.project import Run

ANNOUNCEMENT = re.compile(r'"msg": "hook (\w+ \w+)"')


def write_hooks(project, before=(), after=()):
    """Return the two variables. Each hook runs the given tasks, and then announces itself, as in `before w1`."""
    variables = {}
    for moment, tasks in {"before": before, "after": after}.items():
        announce = {"ansible.builtin.debug": {"msg": f"hook {moment} {{{{ inventory_hostname }}}}"}}
        path = project.home / f"{moment}.yml"
        path.write_text(yaml.safe_dump([*tasks, announce]))
        variables[f"talos_{moment}_node_tasks"] = str(path)
    return variables


def failing_on(host):
    return {"ansible.builtin.fail": {"msg": "the user's check failed"}, "when": f"inventory_hostname == '{host}'"}


def hooks_in(run):
    return ANNOUNCEMENT.findall(run.output)


def around(*hosts):
    """The announcements for hosts that go one after the other."""
    return [f"{moment} {host}" for host in hosts for moment in ("before", "after")]


def watch_hooks(cluster, at_hook, playbook, **variables):
    """Run a playbook on a lab in memory. It stands still at each announcement while `at_hook(moment, host)` runs."""
    lines = []
    with cluster.started(playbook, **variables) as process:
        for line in process.stdout:
            lines.append(line)
            if found := ANNOUNCEMENT.search(line):
                at_hook(*found[1].split())
    run = Run(process.wait(), "".join(lines))
    assert run.code == 0, run.output
    return run
