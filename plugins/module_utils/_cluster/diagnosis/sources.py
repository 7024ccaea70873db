"""The subjects that a diagnosis reads once it knows the machines, etcd and the Nodes."""

from ..._contracts.presets import Presets
from .cluster.certificates import CERTIFICATES, KUBELET_CERTIFICATES
from .cluster.gitops import GITOPS
from .cluster.guards import guard_source
from .cluster.network import NETWORK
from .cluster.operations import ACTIVITY, LOCAL_SHUTDOWN
from .source import Source


def sources_of(presets: Presets) -> list[Source]:
    guards = [guard_source(guard) for guard in presets.guards if guard.system]
    return [LOCAL_SHUTDOWN, ACTIVITY, NETWORK, GITOPS, *guards, CERTIFICATES, KUBELET_CERTIFICATES]
