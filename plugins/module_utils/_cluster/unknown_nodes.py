"""What the cluster has, and the inventory does not."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from .._base.commands import command
from .._base.errors import Problem, Unreadable
from .._base.workloads import is_ready
from .._base.yaml_text import Document, dig
from .._clients.kubernetes import NODE
from .._talos.etcd import EtcdMember, short_name
from .etcd.reading import list_members
from .record.format import node_key
from .session import Session

CONTROL_PLANE_LABEL = "node-role.kubernetes.io/control-plane"


@dataclass(frozen=True)
class UnknownNode:
    # What remove.yml knows it by: its last name in the inventory, or else that of its Node.
    host: str
    node_name: str
    address: str
    is_controlplane: bool
    # What is left of it, in words.
    parts: str
    # Its name or its address is a host's, so remove.yml would wipe that host's machine instead.
    is_shadowed: bool

    @property
    def warning(self) -> Problem:
        return Problem(self.node_name, f"the cluster has it as {self.parts}, and the inventory lacks it", self.remedy)

    @property
    def remedy(self) -> str:
        if self.is_shadowed:
            member = ", and its member with `talosctl etcd remove-member`" if self.is_controlplane else ""
            return f"If it is gone for good, delete it with `kubectl delete node {self.node_name}`{member}."
        return f"Put it back, or run {command('remove', self.host, confirm=self.host)}."


def find_unknown_nodes(session: Session, etcd_members: Sequence[EtcdMember] = ()) -> list[UnknownNode]:
    """The session must have all the hosts of its cluster. etcd's members are read unless they are given."""
    nodes = session.cluster.nodes
    entries = {key: entry for key, entry in session.records.entries().items() if entry.state != "removed"}
    ours = {node_key(node.name) for node in nodes}
    labels = {short_name(entry.node_name): key for key, entry in entries.items() if key not in ours}
    names = {short_name(entry.node_name) for key, entry in entries.items() if key in ours}
    # A host that is not on record yet is known by its name or its address.
    newcomers = [node for node in nodes if node_key(node.name) not in entries]
    names |= {short_name(node.hostname) for node in newcomers if node.hostname}
    addresses, host_addresses = {node.address for node in newcomers}, {node.address for node in nodes}

    registered = {short_name(each["metadata"]["name"]): each for each in session.kubernetes.find(NODE)}
    members = {short_name(each.hostname): each for each in etcd_members or list_members(session)[1] if each.hostname}
    unknown_nodes, hosts = [], session.controller.host_names()
    for name in sorted((registered.keys() | members.keys()) - names):
        resource, member = registered.get(name), members.get(name)
        node_name = resource["metadata"]["name"] if resource else name
        own = _addresses(resource) or (member.addresses if member else [])
        address = next(iter(own), "")
        parts = [f"a Node that is {'Ready' if is_ready(resource) else 'not Ready'}"] if resource else []
        if member:
            parts.append("an etcd member")
        is_controlplane = bool(member) or CONTROL_PLANE_LABEL in dig(resource, "metadata", "labels", default={})
        if addresses.isdisjoint(own):
            host = labels.get(name, node_name)
            is_shadowed = host in hosts or not address or not host_addresses.isdisjoint(own)
            found = UnknownNode(host, node_name, address, is_controlplane, " and ".join(parts), is_shadowed)
            unknown_nodes.append(found)
    return unknown_nodes


def warn_of_unknown_nodes(session: Session) -> list[UnknownNode]:
    """Only warn, since an autoscaler's nodes are in no inventory. A cluster that does not answer is skipped."""
    with suppress(Unreadable):
        unknown_nodes = find_unknown_nodes(session)
        session.warn_all(unknown.warning for unknown in unknown_nodes)
        return unknown_nodes
    return []


def _addresses(resource: Document | None) -> list[str]:
    """A dual-stack Node has two, and the inventory may name either."""
    addresses = dig(resource, "status", "addresses", default=[])
    return [each["address"] for each in addresses if each["type"] == "InternalIP"]


def unused_patch_problems(session: Session) -> Iterator[Problem]:
    """A folder for a host that has left the inventory is only worth a warning."""
    for problem, is_surely_a_mistake in session.patch_files.unused():
        if is_surely_a_mistake:
            yield problem
        else:
            session.warn(problem)
