# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_credentials
short_description: Issue a short-lived kubeconfig and talosconfig
description:
  - Signs them from the secrets bundle and writes them with mode 0600. Each run issues new ones, and returns only
    their paths. They cannot be revoked, so keep the lifetime short.
  - For a reader or an operator it also grants the group C(bronze-talos:readers) the right to view the cluster,
    without its Secrets.
  - A reader gets a talosconfig only on request, because Talos lets every role read the bootstrap token and the
    inline manifests, with any Secrets in them.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
options:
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
  returned: success
"""

from ..module_utils._base.certificates import timestamp
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._jobs.identity.credentials import issue_credentials

ARGUMENT_SPEC = {
    "role": {"type": "str", "choices": ["reader", "operator", "admin"]},
    "lifetime": {"type": "str"},
    "user": {"type": "str"},
    "talosconfig": {"type": "bool"},
}
OPTION_VARIABLES = {option: f"talos_credentials_{option}" for option in ARGUMENT_SPEC}


def run(params: Params, context: Context) -> Result:
    session = context.session
    issued = issue_credentials(session)
    expires = timestamp(issued.expires)
    verb = "would write" if session.check_mode else "wrote"
    role, folder = session.settings.credentials_role, issued.kubeconfig.parent
    contents = "" if issued.talosconfig else " (a kubeconfig only; see talos_credentials_talosconfig)"
    session.say(f"{verb} {role} credentials to {folder}, until {expires}{contents}")
    talosconfig = str(issued.talosconfig) if issued.talosconfig else None
    return {"changed": True, "talosconfig": talosconfig, "kubeconfig": str(issued.kubeconfig), "expires": expires}
