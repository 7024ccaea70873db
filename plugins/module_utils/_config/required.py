"""Documents whose deletion passes validation, and without which Kubernetes does not run."""

from .._base.errors import Problem
from .._base.versions import KUBERNETES_DOCUMENTS_CONTRACT, Minor
from .._base.yaml_text import dig
from .._talos.machine_config import MAIN, MachineConfig
from .paths import Findings

# Each kind with the section of `cluster` that may stand in for it.
ON_EVERY_NODE = {"KubeClusterConfig": "controlPlane", "KubeNetworkConfig": "network", "KubeAPIServerCAConfig": "ca"}
ON_CONTROL_PLANES = {"KubeAggregatorCAConfig": "aggregatorCA", "KubeServiceAccountConfig": "serviceAccount"}
AUTHENTICATION, AUTHORIZER = "KubeAuthenticationConfig", "KubeAuthorizerConfig"
# Each with whom it lets in.
AUTHORIZERS = {"Node": "the kubelets", "RBAC": "the controller manager and the scheduler"}
KEEP_IT = "Take its deletion out of the patch."


def missing_document_problems(config: MachineConfig, talos: Minor) -> Findings:
    # Older versions have a default for each of these, or refuse the config themselves.
    if talos < KUBERNETES_DOCUMENTS_CONTRACT:
        return
    required = ON_EVERY_NODE | ON_CONTROL_PLANES if config.is_controlplane else ON_EVERY_NODE
    for kind, section in required.items():
        if kind not in config.documents and dig(config.main, "cluster", section) is None:
            cause = f"Talos {talos} starts no Kubernetes on a node that has neither {kind} nor cluster.{section}"
            uses_documents = any(each in config.documents for each in required)
            path = (kind,) if uses_documents else (MAIN, "cluster", section)
            yield path, Problem(kind if uses_documents else f"cluster.{section}", cause, KEEP_IT)
    # With cluster.apiServer in its place, Talos brings its own authentication flags and authorizers.
    if server := config.documents.get("KubeAPIServerConfig"):
        if AUTHENTICATION not in config.documents:
            cause = "without it, Talos gives the API server an empty authentication file, on which it exits"
            remedy = f"{KEEP_IT} A patch's `configuration` replaces the generated one."
            yield (AUTHENTICATION,), Problem(AUTHENTICATION, cause, remedy)
        flags = server.get("extraArgs") or ()
        # These flags make Talos pass Node and RBAC by flag too.
        if not any(flag == "authorization-mode" or flag.startswith("authorization-webhook-") for flag in flags):
            yield from _authorizer_problems(config)


def _authorizer_problems(config: MachineConfig) -> Findings:
    types = {document.get("type") for document in config.of_kind(AUTHORIZER)}
    # Only the cluster can tell whom a webhook lets in.
    if types & {"Webhook", "AlwaysAllow"}:
        return
    for needed, clients in AUTHORIZERS.items():
        if needed not in types:
            effect = f"would refuse {clients}" if types else "exits, since it has none at all"
            cause = f"without an authorizer of type {needed}, the API server {effect}"
            identity = f"{AUTHORIZER}/{needed.lower()}"
            yield (identity,), Problem(identity, cause, "Keep this document, or add one of that type.")
