"""Configs, and changes to them, that Talos would accept and that would hurt."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any
from urllib.parse import urlsplit

from .._model.cluster import Cluster, Node, parse_ip
from .._model.errors import Problem
from .._model.machine_config import MachineConfig
from .._model.yaml_text import dig
from . import paths
from .compare import ABSENT, Difference
from .impact import concerns

KEYS = [
    paths.parse(each)
    for each in """
        machine.ca machine.token machine.systemDiskEncryption cluster.ca cluster.aggregatorCA cluster.etcd.ca
        cluster.serviceAccount cluster.token cluster.id cluster.secret cluster.secretboxEncryptionSecret
        cluster.aescbcEncryptionSecret DiscoveryIdentityConfig KubeAPIServerCAConfig.issuingCA
        KubeAggregatorCAConfig.issuingCA KubeEtcdEncryptionConfig KubeServiceAccountConfig.issuer.privateKey
        VolumeConfig.encryption UserVolumeConfig.encryption RawVolumeConfig.encryption
    """.split()
]
ROLE = [paths.parse("machine.type")]
NETWORK_PLAN = [
    paths.parse(f"{place}.{key}")
    for place in ("cluster.network", "KubeNetworkConfig")
    for key in ("podSubnets", "serviceSubnets", "dnsDomain")
]

DEFAULT_SUBNETS = ("10.244.0.0/16", "10.96.0.0/12")

RESERVED_LABEL = re.compile(r"(?:.*\.)?(?:kubernetes|k8s)\.io/.*")
# What Kubernetes's NodeRestriction lets a kubelet set within the reserved domains.
KUBELET_LABEL = re.compile(
    r"(?:.*\.)?(?:kubelet|node)\.kubernetes\.io/.*|kubernetes\.io/(?:hostname|arch|os)"
    r"|beta\.kubernetes\.io/(?:arch|os|instance-type)|(?:topology|failure-domain\.beta)\.kubernetes\.io/(?:zone|region)"
)


def config_problems(cluster: Cluster, node: Node, config: MachineConfig) -> Iterator[tuple[paths.Path, Problem]]:
    """Each with the path at fault, so that the patch behind it can be named."""
    has_documents = config.has_documents_for_kubernetes
    if (role := dig(config.main, "machine", "type")) != node.role:
        yield ROLE[0], Problem("machine.type", f"it is {role}, but the host is a {node.role}", "Remove it.")
    labels = paths.parse("KubeNodeConfig.labels" if has_documents else "machine.nodeLabels")
    for label in () if node.is_controlplane else map(str, config.node_labels):
        if RESERVED_LABEL.fullmatch(label) and not KUBELET_LABEL.fullmatch(label):
            cause = "Kubernetes does not let a worker give itself this label, and would then refuse all of its labels"
            yield (*labels, label), Problem(label, cause, "Set it with kubectl, or use a domain of your own.")
    network = paths.parse("KubeNetworkConfig" if has_documents else "cluster.network")
    for key, problem in _subnet_problems(cluster, node, config):
        yield (*network, key), problem


def _subnet_problems(cluster: Cluster, node: Node, config: MachineConfig) -> Iterator[tuple[str, Problem]]:
    subnets = []
    for key in ("podSubnets", "serviceSubnets"):
        for text in config.network.get(key) or ():
            try:
                subnets.append((key, ipaddress.ip_network(text, strict=False)))
            except ValueError:
                yield key, Problem(key, f"{text} is not a subnet", "Write it as in 10.244.0.0/16.")
    remedy = "Choose podSubnets and serviceSubnets apart from each other and from the nodes' network."
    for (first_key, first), (key, second) in combinations(subnets, 2):
        if first.version == second.version and first.overlaps(second):
            blamed = key if str(first) in DEFAULT_SUBNETS else first_key
            yield blamed, Problem("subnets", f"{first_key} {first} overlaps {key} {second}", remedy)
    endpoint = urlsplit(cluster.settings.endpoint).hostname or ""
    for key, subnet in subnets:
        for what, address in (("the node's address", parse_ip(node.address)), ("talos_endpoint", parse_ip(endpoint))):
            if address and address in subnet:
                yield key, Problem("subnets", f"{key} {subnet} overlaps {what}", remedy)


def change_problems(
    differences: Sequence[Difference], old_name: str | None, new_name: str | None, may_rename: bool
) -> Iterator[Problem]:
    for difference in differences:
        path = paths.show(difference.path)
        if concerns(difference, KEYS) or _drops_encryption(difference):
            remedy = "Take back the patch or bundle that changes it. After rotating a CA, extract the bundle anew."
            yield Problem(path, "a certificate authority or key of a running node is never changed", remedy)
        elif concerns(difference, ROLE):
            yield Problem(path, "a running node cannot change its role", "Remove it with remove.yml, then add it anew.")
        elif concerns(difference, NETWORK_PLAN) and not _only_adds(difference):
            yield Problem(path, "it is fixed once the cluster runs", "Take back the patch that changes it.")
    if old_name != new_name and not may_rename:
        cause = f"the node would be renamed from {old_name or 'its own choice'} to {new_name or 'its own choice'}"
        remedy = "Kubernetes would see a new node. Keep the old name, or add rename to talos_allow."
        yield Problem("talos_hostname", cause, remedy)


def token_problems(running: MachineConfig, wanted: MachineConfig) -> Iterator[Problem]:
    """For a control plane. Unless a patch says otherwise, the endpoint is the issuer and audience of pods' tokens."""
    issuer, audiences = running.token_issuers[0], running.token_audiences
    if issuer in wanted.token_issuers and set(audiences) & set(wanted.token_audiences):
        return
    flags = f"service-account-issuer to {issuer} and api-audiences to {','.join(audiences)}"
    keep = f"{flags} in cluster.apiServer.extraArgs"
    if "KubeServiceAccountConfig" in wanted.documents:
        keep = f"issuer.issuerURL of KubeServiceAccountConfig to {issuer}"
    cause = f"running pods hold tokens from {issuer}, and the API server would refuse them until each is replaced"
    yield Problem("talos_endpoint", cause, f"Set {keep} for the control planes, or add endpoint to talos_allow.")


def _drops_encryption(difference: Difference) -> bool:
    is_system_volume = str(difference.path[0]).startswith("VolumeConfig/") and len(difference.path) == 1
    return is_system_volume and any(
        side is not ABSENT and "encryption" in side for side in (difference.before, difference.after)
    )


def _only_adds(difference: Difference) -> bool:
    before: Any = difference.before
    return isinstance(before, list) and isinstance(difference.after, list) and difference.after[: len(before)] == before
