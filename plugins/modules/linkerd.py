# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: linkerd
short_description: Give Linkerd its certificates, and have Argo CD or Flux install it
description:
  - Runs one step of the role C(bronze.talos.linkerd), as the C(talos_linkerd_*) variables describe.
  - Run it on one host of each cluster.
extends_documentation_fragment: bronze.talos._common
options:
  step:
    description:
      - V(identity) creates the namespace C(linkerd), the ConfigMap of trust roots and the Secret
        C(linkerd-identity-issuer). It renews the issuer once less than a third of C(talos_linkerd_issuer_lifetime) is
        left, and refuses to touch an issuer or trust roots of another trust anchor.
      - That step also creates C(linkerd-trust-anchor.pem) beside the secrets bundle, unless the file exists,
        C(talos_linkerd_trust_anchor) is set, or the cluster has an issuer or trust roots. The anchor's key never
        enters the cluster.
      - V(applications) creates or updates the releases C(linkerd-crds) and C(linkerd-control-plane) for
        C(talos_linkerd_version), unless your Git owns them. It does not wait for the controller, but warns of an
        unchanged release that is not healthy.
    type: str
    choices: [identity, applications]
    required: true
"""

EXAMPLES = r"""
- name: Renew Linkerd's issuer if it is due
  bronze.talos.linkerd:
    step: identity
  run_once: true
"""

RETURN = r"""
changes:
  description: What was created or updated.
  type: list
  elements: str
  returned: for V(identity)
trust_anchor_expires:
  description: When the trust anchor expires, in UTC.
  type: str
  returned: for V(identity)
issuer_expires:
  description: When the issuer expires, in UTC.
  type: str
  returned: for V(identity)
applications:
  description: What became of each release, by name.
  type: dict
  returned: for V(applications)
  sample: {linkerd-crds: up to date, linkerd-control-plane: updated}
"""

from ..module_utils._base.certificates import timestamp
from ..module_utils._base.errors import Problem, Refusal
from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.releases import commit_reminder, wording
from ..module_utils._cluster.session import Session
from ..module_utils._contracts.gitops import Ensured
from ..module_utils._presets.linkerd.identity import ensure_identity
from ..module_utils._presets.linkerd.preset import Linkerd


def run(params: Params, context: Context) -> Result:
    return _identity(context) if params["step"] == "identity" else _applications(context)


def _identity(context: Context) -> Result:
    identity = ensure_identity(context.session)
    result = {
        "changed": bool(identity.changes),
        "changes": identity.changes,
        "trust_anchor_expires": timestamp(identity.anchor_expires),
        "issuer_expires": timestamp(identity.issuer_expires),
    }
    return {**result, "diff": {"prepared": "\n".join(identity.changes)}} if context.shows_diff else result


def _applications(context: Context) -> Result:
    if context.session.settings.linkerd_version is None:
        raise Refusal(Problem("talos_linkerd_version", "it is required and not set", "Set it in the inventory."))
    outcomes = ensure_releases(context.session)
    return {
        "changed": any(each.changed for each in outcomes.values()),
        "applications": {name: wording(context.session.gitops, each) for name, each in outcomes.items()},
    }


def ensure_releases(session: Session) -> dict[str, Ensured]:
    """Nothing that the collection does depends on the mesh, so a run does not wait for it."""
    outcomes = {}
    for release in Linkerd().releases(session.cluster):
        gitops_release = session.gitops.gitops_release(release)
        left_to_git = gitops_release.release_fields()
        outcome = gitops_release.ensure()
        outcomes[release.name] = Ensured.UPDATED if left_to_git and outcome is Ensured.UNCHANGED else outcome
        if outcome is Ensured.AWAITS_COMMIT:
            session.warn(commit_reminder(session, release, gitops_release))
        elif outcome is Ensured.UNCHANGED and (blockers := list(gitops_release.blockers())):
            session.warn(Problem(gitops_release.title, "; ".join(blockers)))
    if Ensured.NO_CONTROLLER in outcomes.values():
        cause = f"Linkerd is not installed, since the namespace {session.gitops.pods[0]} has no {session.gitops.name}"
        session.warn(Problem("talos_linkerd_version", cause, "Install its charts as docs/guides/linkerd.md shows."))
    return outcomes
