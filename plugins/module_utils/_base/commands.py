"""The commands that messages name. `Invocation` in plugin_utils adds the run's own options as they are shown."""

import json
import re
import shlex

# As a value, this stands for the hosts of the Problem whose remedy has the command.
HOST = "HOST"
# This one is shown as it is, where only the user knows which host is meant.
NAME = "NAME"
# Ansible splits `name=value` at spaces, and interprets quotes and backslashes in it.
PLAIN_VALUE = re.compile(r"[\w@%+:,./-]+")


def command(playbook: str, nodes: str = "", **variables: object) -> str:
    """Return the command for one of our playbooks, in backquotes. The variables' names lack the prefix `talos_`."""
    if nodes:
        variables = {"nodes": nodes, **variables}
    options = (extra_variable(f"talos_{name}", str(value)) for name, value in variables.items())
    return f"`{' '.join([f'ansible-playbook bronze.talos.{playbook}', *options])}`"


def again(playbook: str) -> str:
    """Like `command`, to repeat the run that has failed. It is shown with that run's orders and consent."""
    return f"{command(playbook)} again"


def extra_variable(name: str, value: str) -> str:
    """Return the option that gives a variable this text, quoted for the shell."""
    if PLAIN_VALUE.fullmatch(value):
        return f"-e {shlex.quote(f'{name}={value}')}"
    # Ansible would evaluate a value as a template, unless it is marked like this.
    literal = {"__ansible_unsafe": value} if "{" in value else value
    # A backquote would end the command in a message.
    return "-e " + shlex.quote(json.dumps({name: literal}).replace("`", r"\u0060"))


def for_hosts(remedy: str, hosts: tuple[str, ...]) -> str:
    """Replace each HOST in a remedy's commands."""
    if not hosts:
        return remedy
    return re.sub(rf"-e (talos_\w+)={HOST}\b", lambda found: extra_variable(found[1], ",".join(hosts)), remedy)
