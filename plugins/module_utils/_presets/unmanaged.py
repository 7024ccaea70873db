from .._contracts.network import Network


class Unmanaged(Network):
    """The user brings the CNI, after the cluster is up."""

    is_managed = comes_with_the_cluster = False
    can_replace_kube_proxy = True
