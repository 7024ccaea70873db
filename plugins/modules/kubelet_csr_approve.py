# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: kubelet_csr_approve
short_description: Approve the serving certificates of verified kubelets
description:
  - Approves a pending request only if its signer, signature, usages and subject are those of a kubelet's serving
    certificate, the API server authenticated its requester as a node, and it asks for nothing but names and addresses
    that the Talos API confirms for that host of the inventory. Then waits until it is signed.
  - Any other request is left alone, never denied, and is reported with every reason.
  - Kubelets ask again before their certificate expires, so run this on a schedule.
  - Run it on one host of each cluster.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
options:
  restarted:
    description:
      - Those of the hosts whose kubelet has just started. The task waits until each holds a certificate.
      - One that does not ask for a certificate within 90 seconds causes a warning.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Approve renewals
  bronze.talos.kubelet_csr_approve:
  run_once: true
  register: review

- name: Fail if a request could not be verified
  ansible.builtin.assert:
    that: review.left_alone == {}
  run_once: true
"""

RETURN = r"""
approved:
  description: The name of each request that was approved, with its Node.
  type: dict
  returned: success
  sample: {csr-8b2kq: w1}
left_alone:
  description: The name of each request that stays pending, with all reasons.
  type: dict
  returned: success
  sample: {csr-x7m4d: ["it asks for the name 'cp1', which belongs to cp1"]}
changed_hosts:
  description: The hosts for which a request was approved.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.kubelet_certificates.approval import known_names, review_requests

SCOPE: Scope = "cluster"


def run(params: Params, context: Context) -> Result:
    session = context.session
    nodes = context.targets(session, params["nodes"])
    context.require_hosts("restarted", params["restarted"])
    review = review_requests(session, nodes, [node for node in nodes if node.name in params["restarted"]])
    record = session.records.read() if review.approved else None
    approved = set(review.approved.values())
    return {
        "changed": bool(approved),
        "changed_hosts": [node.name for node in nodes if known_names(node, record) & approved],
        "approved": review.approved,
        "left_alone": review.left_alone,
    }
