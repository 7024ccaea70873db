# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_credentials
short_description: Issue a kubeconfig and a talosconfig
description:
  - Signs them from the secrets bundle, writes them with mode 0600, and returns only their paths. C(~/.talos) and
    C(~/.kube) are never read or written.
  - Without O(admin_files), each run issues new ones. They cannot be revoked, so keep the lifetime short.
  - For a reader or an operator it also grants the group C(bronze-talos:readers) the right to view the cluster,
    without its Secrets.
  - A reader gets a talosconfig only on request, because Talos lets every role read the bootstrap token and the
    inline manifests, with any Secrets in them.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
options:
  admin_files:
    description:
      - Maintain the administrator's C(out/talosconfig) and C(out/kubeconfig) instead, without asking a node. Their
        certificates last a year, and are renewed when less than 90 days are left.
      - The other options do not apply to these files, and are refused with it.
    type: bool
    default: false
  role:
    description: What they allow. By default C(talos_credentials_role), else V(reader).
    type: str
    choices: [reader, operator, admin]
  lifetime:
    description: Such as V(30m), V(8h) or V(90d). By default C(talos_credentials_lifetime), else V(8h).
    type: str
  user:
    description: Whom they are for. By default C(talos_credentials_user), else the role's name.
    type: str
  talosconfig:
    description:
      - Whether to issue a talosconfig. By default C(talos_credentials_talosconfig), else only for an operator or an
        admin.
      - If none is issued, one that an earlier run wrote for the same user is deleted.
    type: bool
"""

EXAMPLES = r"""
- name: Let the person on call reboot nodes for one shift
  bronze.talos.talos_credentials:
    role: operator
    lifetime: 12h
    user: on-call
  run_once: true

- name: Find the administrator's kubeconfig, for a task of kubernetes.core
  bronze.talos.talos_credentials:
    admin_files: true
  run_once: true
  register: configs
"""

RETURN = r"""
talosconfig:
  description: The path of the talosconfig, or V(null) if none was issued.
  type: str
  returned: success
kubeconfig:
  description: The path of the kubeconfig.
  type: str
  returned: success
expires:
  description: When they stop working, in UTC.
  type: str
  returned: without O(admin_files)
"""

from ..module_utils._base.certificates import timestamp
from ..module_utils._base.errors import Problem, refuse_if_any
from ..module_utils._cluster.client_files import ensure_admin_files
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.identity.credentials import issue_credentials

OPTION_VARIABLES = {option: f"talos_credentials_{option}" for option in ("role", "lifetime", "user", "talosconfig")}


def run(params: Params, context: Context) -> Result:
    # Credentials from a throw-away bundle would open nothing, and given ones may be the expired ones to replace.
    session = context.session if params["admin_files"] else context.with_credentials("bundle").session
    if params["admin_files"]:
        given = (option for option in OPTION_VARIABLES if params[option] is not None)
        refuse_if_any(Problem(option, "it does not apply to admin_files", "Remove one of the two.") for option in given)
        files = ensure_admin_files(session)
        return {"changed": any(files.values()), **{path.name: str(path) for path in files}}
    issued = issue_credentials(session)
    expires = timestamp(issued.expires)
    verb = "would write" if session.check_mode else "wrote"
    role, folder = session.settings.credentials_role, issued.kubeconfig.parent
    contents = "" if issued.talosconfig else " (a kubeconfig only; see talos_credentials_talosconfig)"
    session.say(f"{verb} {role} credentials to {folder}, until {expires}{contents}")
    talosconfig = str(issued.talosconfig) if issued.talosconfig else None
    return {"changed": True, "talosconfig": talosconfig, "kubeconfig": str(issued.kubeconfig), "expires": expires}
