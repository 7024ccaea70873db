"""A talconfig.yaml's fields as hosts, variables and patches, in the order in which talhelper applies them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from ...._base.errors import Problem
from ...._base.versions import HOSTNAME_DOCUMENT_CONTRACT, Minor, Version
from ...._base.yaml_text import Document
from ...._inventory.settings import explain
from ...._inventory.variables.node import HOSTNAME
from ...._talos import forms
from ...._talos.machine_config import Role
from ...._talos.schematic import STOCK, Schematic
from ..drafts.draft import Host
from ..drafts.images import lost_schematic, variables_for_image
from ..drafts.layout import Level, Piece, at, piece
from ..drafts.parts import without_nulls
from .links import Device, link_documents
from .patches import Texts
from .project import ImageFactory, MachineSpec, Node, NodeConfig, Talconfig

LOAD_BALANCER_LABEL = "node.kubernetes.io/exclude-from-external-load-balancers"
# Fields that are one value of the main document, or a list of documents of one kind.
MAIN_FIELDS = {
    "node_taints": "machine.nodeTaints",
    "machine_disks": "machine.disks",
    "kernel_modules": "machine.kernel.modules",
}
DOCUMENT_FIELDS = {
    "extension_services": "ExtensionServiceConfig",
    "volumes": "VolumeConfig",
    "user_volumes": "UserVolumeConfig",
}

DEFAULT_TEMPLATE = "{{.RegistryURL}}/{{.Mode}}-installer{{if .Secureboot}}-secureboot{{end}}/{{.ID}}:{{.Version}}"
IF_SECURE_BOOT = re.compile(r"\{\{-?\s*if \.Secureboot\s*-?\}\}(.*?)\{\{-?\s*end\s*-?\}\}")
FIELD = re.compile(r"\{\{-?\s*\.(\w+)\s*-?\}\}")


def cluster_pieces(config: Talconfig, texts: Texts, role: Role) -> Iterator[Piece]:
    """Workers get the CNI and the manifests too, though they make no use of them."""
    network = {
        "cni": config.cni_config,
        "dnsDomain": config.domain,
        "podSubnets": config.cluster_pod_nets,
        "serviceSubnets": config.cluster_svc_nets,
    }
    yield from piece("clusterNetwork", "cluster", [at("cluster.network", {k: v for k, v in network.items() if v})])
    sans = at("machine.certSANs", config.additional_machine_cert_sans)
    yield from piece("additionalMachineCertSans", "cluster", [sans])
    if role == "controlplane":
        sans = at("cluster.apiServer.certSANs", config.additional_api_server_cert_sans)
        yield from piece("additionalApiServerCertSans", "role", [sans])
    manifests = [
        {"name": each.name, "contents": contents}
        for index, each in enumerate(config.inline_manifests)
        if (contents := texts.content(each.contents, f"inlineManifests[{index}]", not each.skip_envsubst)) is not None
    ]
    yield from piece("inlineManifests", "cluster", [at("cluster.inlineManifests", manifests)])


@dataclass(frozen=True)
class NodeFields:
    """One entry of `nodes`, together with what it takes from its role."""

    config: Talconfig
    index: int
    texts: Texts
    version: Version
    contract: Minor

    @property
    def node(self) -> Node:
        return self.config.nodes[self.index]

    @property
    def role(self) -> Role:
        return "controlplane" if self.node.control_plane else "worker"

    def hosts(self) -> Iterator[Host]:
        node, spec = self.node, self._value("machine_spec") or MachineSpec()
        url, schematic = self._value("talos_image_url"), self._value("schematic")
        image, leftovers = image_variables(url, schematic, spec, self.config.image_factory, self.version)
        self.texts.leftovers += (problem.on(node.hostname) for problem in leftovers)
        labels = self.texts.plain_values(self._value("node_labels"), self._source("node_labels"))
        self.texts.leftovers += (problem.on(node.hostname) for problem in self._labels_for_the_api(labels))
        variables = {
            "talos_hostname": node.hostname if self._hostname_is_a_variable else False,
            "talos_install_disk": without_nulls(node.install_disk_selector, depth=1) or node.install_disk,
            **image,
            **({"talos_node_labels": labels} if labels else {}),
        }
        first, *others = node.addresses
        if others and node.ignore_hostname:
            # One entry stands for several machines that name themselves.
            for number, address in enumerate(node.addresses, start=1):
                yield Host(f"{node.hostname}-{number}", self.role, {"ansible_host": address, **variables})
            return
        if others:
            cause = f"a host has one address, so {', '.join(others)} is not carried over"
            self.texts.leftovers.append(Problem(f"{self._own}.ipAddress", cause, "Add a host for any other machine."))
        yield Host(node.hostname, self.role, {"ansible_host": first, **variables})

    def pieces(self) -> Iterator[Piece]:
        node, group, texts = self.node, self._group, self.texts
        yield from cluster_pieces(self.config, texts, self.role)
        yield from self._machine()
        yield from self._network()
        for name, kind in DOCUMENT_FIELDS.items():
            documents = [{**forms.document(kind), **each.declared()} for each in self._value(name) or ()]
            yield from self._piece(name, documents)
        if not node.overrides("patches"):
            yield from texts.patches(group.patches, f"{self._group_key}.patches", "role")
        yield from texts.patches(node.patches, f"{self._own}.patches", "node")
        yield from texts.patches(self.config.patches, "patches", "cluster")
        yield from texts.extra_manifests(node.extra_manifests, f"{self._own}.extraManifests", "node")
        if not node.overrides("extra_manifests"):
            yield from texts.extra_manifests(group.extra_manifests, f"{self._group_key}.extraManifests", "role")

    def _labels_for_the_api(self, labels: Iterable[str]) -> Iterator[Problem]:
        if self.role == "worker" and (restricted := sorted(filter(forms.is_restricted, labels))):
            cause = (
                f"a worker may not give itself {', '.join(restricted)}, "
                "so site takes each such label out of the config and sets it through the Kubernetes API"
            )
            yield Problem("nodeLabels", cause, "Expect that change in the first plan.")

    def _machine(self) -> Iterator[Piece]:
        node = self.node
        if node.install_disk_selector:
            yield from piece(f"{self._own}.installDisk", "node", [at("machine.install.disk", node.install_disk)])
        for name, path in MAIN_FIELDS.items():
            yield from self._piece(name, [at(path, self._value(name))])
        labels = self._value("node_labels")
        if node.control_plane and labels is not None and LOAD_BALANCER_LABEL not in labels:
            # talhelper's labels replace the generated one, where ours are added to it.
            yield from self._piece("node_labels", [at("machine.nodeLabels", {LOAD_BALANCER_LABEL: forms.DELETE})])
        annotations = self.texts.plain_values(self._value("node_annotations"), self._source("node_annotations"))
        yield from self._piece("node_annotations", [at("machine.nodeAnnotations", annotations)])
        yield from self._piece("machine_files", [at("machine.files", list(self._files()))])
        schematic, spec = self._value("schematic"), self._value("machine_spec") or MachineSpec()
        if schematic and not spec.use_uki and not self._has_network_documents:
            arguments = list(schematic.customization.extra_kernel_args)
            yield from self._piece("schematic", [at("machine.install.extraKernelArgs", arguments)])
        sans = [*node.cert_sans, *([] if node.overrides("cert_sans") else self._group.cert_sans)]
        yield from piece("certSANs", "node" if node.cert_sans else "role", [at("machine.certSANs", sans)])

    def _files(self) -> Iterator[Document]:
        for index, file in enumerate(self._value("machine_files") or ()):
            source = f"{self._source('machine_files')}[{index}]"
            if (content := self.texts.content(file.content, source, not file.skip_envsubst)) is not None:
                yield {"path": file.path, "op": file.op, "permissions": file.permissions, "content": content}

    def _network(self) -> Iterator[Piece]:
        node = self.node
        if not node.ignore_hostname and not self._hostname_is_a_variable:
            hostname = forms.HOSTNAME.patches(self.contract, self.role, node.hostname)
            yield from piece(f"{self._own}.hostname", "node", hostname)
        level: Level = "node" if node.sets("nameservers") or node.sets("disable_search_domain") else "role"
        yield from piece("nameservers", level, self._resolver())
        devices = self._value("network_interfaces") or []
        if self._has_network_documents:
            yield from self._piece("network_interfaces", link_documents(list(self._devices(devices))))
        else:
            yield from self._piece("network_interfaces", [at("machine.network.interfaces", devices)])
        if firewall := self._value("ingress_firewall"):
            action = forms.document("NetworkDefaultActionConfig", ingress=firewall.default_action)
            rules = ({**forms.document("NetworkRuleConfig"), **rule.declared()} for rule in firewall.rules)
            yield from self._piece("ingress_firewall", [action, *rules])

    def _resolver(self) -> Iterator[Document]:
        servers, no_search = self._value("nameservers") or [], self._value("disable_search_domain")
        if not self._has_network_documents:
            yield at("machine.network", {**at("nameservers", servers), **at("disableSearchDomain", no_search)})
        elif servers or no_search:
            listed = at("nameservers", [{"address": address} for address in servers])
            yield forms.document("ResolverConfig", **listed, searchDomains={"disableDefault": no_search})

    def _devices(self, entries: Iterable[Document]) -> Iterator[Device]:
        for index, entry in enumerate(entries):
            source = f"{self._source('network_interfaces')}[{index}]."
            try:
                device = Device.model_validate(entry)
            except ValidationError as error:
                found = map(explain, error.errors())
                self.texts.problems += (Problem(source + each.subject, each.cause) for each in found)
                continue
            cause = "talhelper leaves it out of the network documents, and so does the import"
            self.texts.leftovers += (Problem(path, cause) for path in device.undeclared(source))
            cause = "talhelper takes only an address with its port or prefix here, so it is left out"
            self.texts.leftovers += (Problem(f"{source}wireguard.{path}", cause) for path in device.unparsed())
            yield device

    @property
    def _has_network_documents(self) -> bool:
        return self.contract >= HOSTNAME_DOCUMENT_CONTRACT

    @property
    def _hostname_is_a_variable(self) -> bool:
        """The variable takes only lower case."""
        return not self.node.ignore_hostname and bool(HOSTNAME.fullmatch(self.node.hostname))

    @property
    def _own(self) -> str:
        return f"nodes[{self.index}]"

    @property
    def _group_key(self) -> str:
        return "controlPlane" if self.node.control_plane else "worker"

    @property
    def _group(self) -> NodeConfig:
        return self.config.control_plane if self.node.control_plane else self.config.worker

    def _value(self, name: str) -> Any:
        return getattr(self.node if self.node.sets(name) else self._group, name)

    def _source(self, name: str) -> str:
        return f"{self._own if self.node.sets(name) else self._group_key}.{NodeConfig.model_fields[name].alias}"

    def _piece(self, name: str, documents: Iterable[Document]) -> Iterator[Piece]:
        return piece(self._source(name), "node" if self.node.sets(name) else "role", documents)


def image_variables(
    url: str | None, schematic: Schematic | None, spec: MachineSpec, factory: ImageFactory, version: Version
) -> tuple[dict[str, Any], list[Problem]]:
    """Return the variables for talhelper's installer image, and warnings about what they cannot express."""
    leftovers: list[Problem] = []
    schematic = schematic or STOCK
    reference = f"{url}:{version}" if url else _from_template(factory, spec, schematic, version)
    if "{{" in reference:
        cause = "this template cannot be converted, so the Image Factory's usual image is used"
        leftovers.append(Problem("imageFactory.installerURLTmpl", cause, "Set talos_installer_image."))
        reference = _from_template(factory.model_copy(update={"installer_template": None}), spec, schematic, version)
    variables, remarks = variables_for_image(reference, factory.registry_url, version, schematic)
    return variables, [*leftovers, *remarks, *lost_schematic(schematic, variables)]


def _from_template(factory: ImageFactory, spec: MachineSpec, schematic: Schematic, version: Version) -> str:
    values = {"RegistryURL": factory.registry_url, "Mode": spec.mode, "ID": schematic.id, "Version": str(version)}
    text = IF_SECURE_BOOT.sub(r"\1" if spec.secureboot else "", factory.installer_template or DEFAULT_TEMPLATE)
    return FIELD.sub(lambda match: values.get(match[1], match[0]), text)
