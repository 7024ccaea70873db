# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_verify_snapshot
short_description: Check that a snapshot of etcd would restore
description:
  - Verifies the checksum, restores the snapshot into a scratch etcd if C(etcd) and C(etcdctl) are installed, and tries
    the bundle's keys on every Secret. It fails if any of that does.
  - It asks no node, and changes nothing.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
options:
  snapshot:
    description: The file, or V(latest) for the cluster's newest backup. By default C(talos_verify), or else V(latest).
    type: str
"""

EXAMPLES = r"""
- name: Check last night's snapshot
  bronze.talos.talos_verify_snapshot:
  run_once: true
  register: checked
  failed_when: checked is failed or checked.age > 26 * 3600
"""

RETURN = r"""
path:
  description: The snapshot file.
  type: str
  returned: when the file is sound
age:
  description: In seconds, by the time in the file's name, or else by when it was last written.
  type: int
  returned: when the file is sound
revision:
  description: etcd's revision.
  type: int
  returned: when the file is sound
restored:
  description: Whether a scratch etcd served it. Without one, the file is only read.
  type: bool
  returned: when the file is sound
secrets:
  description: How many Secrets it holds.
  type: int
  returned: when the file is sound
unreadable:
  description: The Secrets that the bundle's keys do not open, by namespace and name.
  type: list
  elements: str
  returned: when the file is sound
unchecked:
  description: The Secrets that are under an encryption provider of your own.
  type: list
  elements: str
  returned: when the file is sound
"""

from ..module_utils._base.errors import Refusal
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.each_cluster import own_session
from ..module_utils._operations.restore.verification import verify

OPTION_VARIABLES = {"snapshot": "talos_verify"}


def run(params: Params, context: Context) -> Result:
    context.is_offline = True
    session = own_session(context)
    found, problems = verify(session, session.settings.verify)
    session.say(str(found))
    return {**vars(found), **({"failed": True, "msg": str(Refusal(*problems))} if problems else {})}
