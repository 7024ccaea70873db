from .fields import FullVersion, Variables


class IdentityVariables(Variables):
    """Certificates and credentials"""

    kubelet_serving_certs: bool = False
    """Have kubelets ask for serving certificates, which the playbooks approve once the node is verified."""


class LinkerdVariables(Variables):
    """Linkerd"""

    linkerd_version: FullVersion | None = None
    """The version of Linkerd's charts. Unset means no Linkerd."""
