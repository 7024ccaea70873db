"""Documentation that all modules share."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
author: The bronze.talos maintainers (!UNKNOWN)
options:
  host:
    description:
      - The inventory host whose node and cluster the task is about.
      - By default the host that the task runs for.
    type: str
attributes:
  action:
    description: Runs on the controller through an action plugin, and never connects to the host.
    support: full
  check_mode:
    description: Can predict its changes without making them.
    support: full
  diff_mode:
    description: Shows what changed, with secrets redacted, when run with C(--diff).
    support: none
requirements:
  - talosctl, which is downloaded if none on C(PATH) fits
  - The Python packages in the collection's C(requirements.txt)
notes:
  - The cluster is described by the C(talos_*) variables of the hosts in the groups C(talos_controlplane) and
    C(talos_worker).
"""

    INVENTORY = r"""
options: {}
notes:
  - A host's address is C(ansible_host). Nodes have no SSH and no Python, so set C(gather_facts) to V(false).
  - The notes below list the variables that this module reads. Set them in the inventory. Those that a cluster shares
    must have the same value on all of its hosts.
  - An option wins over its variable, also over C(-e). If an option or the task's C(vars) describe the cluster
    differently from the inventory, the task warns and returns RV(inventory_drift), because the collection's playbooks
    know only the inventory. Every guard applies to the task's values.
  - A task that is refused returns C(problems), each with C(subject), C(cause), C(remedy) and C(hosts).
"""

    NODES = r"""
options:
  nodes:
    description:
      - The hosts that the task is about. By default the hosts of the play.
      - A task that changes every control plane is deferred or refused unless all of them are among these.
    type: list
    elements: str
"""

    INTERNAL = r"""
options: {}
notes:
  - This is a step of the collection's own playbooks and roles, and of little use apart from them.
"""
