"""Configs, and changes to them, that Talos would accept and that would hurt."""

from collections.abc import Iterator, Sequence
from itertools import product
from urllib.parse import urlsplit

from .._base.commands import HOST, command
from .._base.errors import Problem, name_some
from .._base.yaml_text import dig
from .._inventory.cluster import Cluster, Node, parse_ip
from .._talos.forms import is_restricted
from .._talos.machine_config import MachineConfig
from . import encryption_keys, paths, subnets
from .compare import ABSENT, Difference
from .impact import concerns
from .paths import Findings
from .required import missing_document_problems

KEYS = paths.parse_all("""
    machine.ca machine.token cluster.ca cluster.aggregatorCA cluster.etcd.ca
    cluster.serviceAccount cluster.token cluster.id cluster.secret cluster.secretboxEncryptionSecret
    cluster.aescbcEncryptionSecret DiscoveryIdentityConfig KubeAPIServerCAConfig.issuingCA
    KubeAggregatorCAConfig.issuingCA KubeServiceAccountConfig.issuer.privateKey
""")
SECRET_ENCRYPTION = [paths.parse("KubeEtcdEncryptionConfig")]
KEPT_DEFAULTS_HINT = "A cluster that has moved to its contract needs the folder kept_defaults, which the move wrote."
SYSTEM_ENCRYPTION = paths.parse_all("machine.systemDiskEncryption VolumeConfig.encryption")
DATA_ENCRYPTION = paths.parse_all("UserVolumeConfig.encryption RawVolumeConfig.encryption")
ROLE = [paths.parse("machine.type")]
DNS_DOMAIN = paths.parse_all("cluster.network.dnsDomain KubeNetworkConfig.dnsDomain")
IS_FIXED = "it is fixed once the cluster runs", "Take back the patch that changes it."

VIP_KINDS = ("Layer2VIPConfig", "HCloudVIPConfig")


def config_problems(cluster: Cluster, node: Node, config: MachineConfig) -> Findings:
    """Yield each problem with the path at fault, so that the patch behind it can be named."""
    if (role := dig(config.main, "machine", "type")) != node.role:
        yield ROLE[0], Problem("machine.type", f"it is {role}, but the host is a {node.role}", "Remove it.")
    if not node.is_controlplane:
        yield from _worker_problems(config)
    entries = dig(config.documents, "KubeEtcdEncryptionConfig", "config", "resources", default=[])
    if sum("secrets" in dig(entry, "resources", default=[]) for entry in entries) > 1:
        cause = "it lists secrets twice, since a patch's entry comes after the generated one, and only the first counts"
        remedy = "To replace the entry, put a document of this kind with `$patch: delete` before yours."
        yield ("KubeEtcdEncryptionConfig",), Problem("KubeEtcdEncryptionConfig", cause, remedy)
    yield from missing_document_problems(config, node.settings.version.series)
    for key in (subnets.PODS, subnets.SERVICES):
        yield from subnets.syntax_problems(subnets.configured(config, key))
    yield from subnets.dns_address_problems(config)
    yield from _overlap_problems(cluster, node, config)


def _worker_problems(config: MachineConfig) -> Findings:
    labels = paths.parse("KubeNodeConfig.labels" if config.has_documents_for_kubernetes else "machine.nodeLabels")
    for label in filter(is_restricted, map(str, config.node_labels)):
        cause = "Kubernetes does not let a worker give itself this label, and would then refuse all of its labels"
        yield (*labels, label), Problem(label, cause, "Move it to talos_node_labels, which sets it through the API.")
    for identity, document in config.documents.items():
        if document.get("kind") in VIP_KINDS:
            cause = "a worker never holds a virtual IP, since etcd elects its holder"
            yield (identity,), Problem(identity, cause, "Move it to group_patches/talos_controlplane.")


def _overlap_problems(cluster: Cluster, node: Node, config: MachineConfig) -> Findings:
    pods, services = subnets.configured(config, subnets.PODS), subnets.configured(config, subnets.SERVICES)
    all_pods, all_services = [pods], [services]
    if node.is_controlplane:
        all_pods.append(subnets.pod_ranges(config))
        all_services.append(subnets.service_ranges(config))
    pod_subnets, service_subnets = (
        {subnet: ranges for ranges in reversed(each) for subnet in ranges.subnets} for each in (all_pods, all_services)
    )
    remedy = "Choose podSubnets and serviceSubnets apart from each other and from the nodes' network."
    for (first, pods), (second, services) in product(pod_subnets.items(), service_subnets.items()):
        if first.version == second.version and first.overlaps(second):
            blamed = services if str(first) == subnets.DEFAULT_SUBNETS[subnets.PODS] else pods
            yield blamed.path, Problem("subnets", f"{pods.name} {first} overlaps {services.name} {second}", remedy)
    endpoint = urlsplit(cluster.settings.endpoint).hostname or ""
    for subnet, ranges in (*pod_subnets.items(), *service_subnets.items()):
        for what, address in (("the node's address", parse_ip(node.address)), ("talos_endpoint", parse_ip(endpoint))):
            if address and address in subnet:
                yield ranges.path, Problem("subnets", f"{ranges.name} {subnet} overlaps {what}", remedy)


def change_problems(
    differences: Sequence[Difference], old_name: str | None, new_name: str | None, may_rename: bool
) -> Iterator[Problem]:
    # The other role has other keys, so all else follows from this.
    if role := next((each for each in differences if concerns(each, ROLE)), None):
        remedy = (
            f"Put the host back in talos_{role.before}, and run {command('remove', HOST)}. "
            f"Then move it, and run {command('site', confirm=HOST)}."
        )
        yield Problem("machine.type", f"a running node cannot change its role to {role.after}", remedy)
        return
    by_reason: dict[tuple[str, str], list[Difference]] = {}
    for difference in differences:
        if reason := _why_it_is_fixed(difference):
            by_reason.setdefault(reason, []).append(difference)
    for reason, found in by_reason.items():
        sources = dict.fromkeys(source for each in found for source in each.sources)
        places = dict.fromkeys(_place(each) for each in found)
        yield Problem(": ".join([*sources, name_some(list(places))]), *reason)
    if old_name != new_name and not may_rename:
        cause = f"the node would be renamed from {old_name or 'its own choice'} to {new_name or 'its own choice'}"
        remedy = "Kubernetes would see a new node. Keep the old name, or add -e talos_allow=rename."
        yield Problem("talos_hostname", cause, remedy)


def subnet_change_problems(
    running: MachineConfig, wanted: MachineConfig, differences: Sequence[Difference], use: subnets.Use
) -> Iterator[Problem]:
    """A subnet with which the control plane cannot run is in nobody's use, so it may be taken back or corrected."""
    for path in subnets.fixed_places(running, wanted, use):
        sources = [source for each in differences if concerns(each, [path]) for source in each.sources]
        yield Problem(": ".join([*sources, paths.show(path)]), *IS_FIXED)


def token_problems(running: MachineConfig, wanted: MachineConfig) -> Iterator[Problem]:
    """Check that a control plane keeps accepting pods' tokens. By default the endpoint is issuer and audience."""
    issuer, audiences = running.token_issuers[0], running.token_audiences
    if issuer in wanted.token_issuers and set(audiences) & set(wanted.token_audiences):
        return
    flags = f"service-account-issuer to {issuer} and api-audiences to {','.join(audiences)}"
    keep = f"{flags} in cluster.apiServer.extraArgs"
    if "KubeServiceAccountConfig" in wanted.documents:
        keep = f"issuer.issuerURL of KubeServiceAccountConfig to {issuer}"
    cause = f"running pods hold tokens from {issuer}, and the API server would refuse them until each is replaced"
    yield Problem("talos_endpoint", cause, f"Set {keep} for the control planes, or add -e talos_allow=endpoint.")


def changes_system_encryption(difference: Difference) -> bool:
    """Return whether this changes the encryption of a volume that a reset wipes, which all but the image cache are."""
    is_encryption = concerns(difference, SYSTEM_ENCRYPTION) or _adds_or_drops_encrypted_volume(difference)
    return is_encryption and difference.path[0] != "VolumeConfig/IMAGECACHE"


def _why_it_is_fixed(difference: Difference) -> tuple[str, str] | None:
    """Return the cause and the remedy if a running node must keep this value."""
    if encryption_keys.changes_keys(difference):
        if encryption_keys.keeps_a_key(difference):
            return None
        return (
            "no key stays as it is and in its slot, so Talos could not open the volume any more",
            f"Add the new key in a free slot, and run {command('upgrade')}. Then remove the old key, and run it again.",
        )
    if changes_system_encryption(difference):
        return (
            "a system volume is encrypted when it is created, and on a running node that is never changed",
            f"Undo the change, or run {command('reinstall', HOST, confirm=HOST)}, "
            "which wipes the system volumes and keeps the data disks.",
        )
    if concerns(difference, SYSTEM_ENCRYPTION + DATA_ENCRYPTION) or _adds_or_drops_encrypted_volume(difference):
        return (
            "a volume is encrypted when it is created, and on a running node that is never changed",
            "Undo the change. Add a volume with another name and move the data to it, "
            "or wipe the volume as docs/guides/encrypt-disks.md shows.",
        )
    if concerns(difference, SECRET_ENCRYPTION):
        return (
            "a key of a running node is never changed, nor are the providers that encrypt Secrets",
            f"Take back the patch or bundle that changes it. {KEPT_DEFAULTS_HINT}",
        )
    if concerns(difference, KEYS):
        return (
            "a certificate authority or key of a running node is never changed",
            "Take back the patch or bundle that changes it. After rotating a CA, extract the bundle anew.",
        )
    if concerns(difference, DNS_DOMAIN):
        return IS_FIXED
    return None


def _place(difference: Difference) -> str:
    """Name an encryption section as a whole, since its provider and keys change together."""
    sections = (each for each in SYSTEM_ENCRYPTION + DATA_ENCRYPTION if concerns(difference, [each]))
    return paths.show(difference.path[: len(next(sections, difference.path))])


def _adds_or_drops_encrypted_volume(difference: Difference) -> bool:
    is_system_volume = str(difference.path[0]).startswith("VolumeConfig/") and len(difference.path) == 1
    sides = [side for side in (difference.before, difference.after) if side is not ABSENT]
    return is_system_volume and any("encryption" in side for side in sides)
