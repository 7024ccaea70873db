# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: linkerd_identity
short_description: Give Linkerd a trust anchor and an issuer, and renew the issuer
description:
  - Creates the namespace C(linkerd) with the privileged Pod Security level, the ConfigMap of trust roots, and the
    Secret C(linkerd-identity-issuer). The anchor's key never enters the cluster, and the issuer's is nowhere else.
  - Creates C(linkerd-trust-anchor.pem) beside the secrets bundle, unless it exists, C(talos_linkerd_trust_anchor) is
    set, or the cluster already has an issuer or trust roots.
  - Renews the issuer once less than a third of C(talos_linkerd_issuer_lifetime) is left. Refuses to touch an issuer or
    trust roots that belong to another anchor.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
options: {}
"""

EXAMPLES = r"""
- name: Renew Linkerd's issuer if it is due
  bronze.talos.linkerd_identity:
  run_once: true
"""

RETURN = r"""
changes:
  description: What was created or updated.
  type: list
  elements: str
  returned: success
trust_anchor_expires:
  description: When the trust anchor expires, in UTC.
  type: str
  returned: success
issuer_expires:
  description: When the issuer expires, in UTC.
  type: str
  returned: success
"""

from ..module_utils._base.certificates import timestamp
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._presets.linkerd.identity import ensure_identity


def run(params: Params, context: Context) -> Result:
    identity = ensure_identity(context.session)
    result = {
        "changed": bool(identity.changes),
        "changes": identity.changes,
        "trust_anchor_expires": timestamp(identity.anchor_expires),
        "issuer_expires": timestamp(identity.issuer_expires),
    }
    return {**result, "diff": {"prepared": "\n".join(identity.changes)}} if context.shows_diff else result
