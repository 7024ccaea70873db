"""A node's config, as a pure function of the secrets bundle, the inventory, the patches and the render inputs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from .._base.errors import Problem, Refusal, collecting, refuse_if_any
from .._base.parallel import CPU_WORKERS, in_parallel
from .._base.versions import HOSTNAME_DOCUMENT_CONTRACT, Minor, Version
from .._base.yaml_text import nest
from .._clients.talosctl import ConfigRejected, Talosctl
from .._clients.talosctl_choice import Talosctls
from .._contracts.network import Installation, Network
from .._contracts.presets import Presets
from .._contracts.release import HelmRelease, Release
from .._inventory.cluster import Cluster, Node
from .._inventory.variables.cni import KubeProxyMode
from .._talos import forms, talosctl_fit
from .._talos.bundle import Bundle
from .._talos.image import BootedImage, InstallerImage
from .._talos.machine_config import COMPONENTS, MAIN, Component, MachineConfig, Role, image_version, retagged
from . import paths, safety
from .firewall_clients import AddressReader, unknown_addresses
from .image_choice import choose_image
from .kubernetes.manifests import Manifests
from .membership import Membership
from .patches import lint as patch_lint
from .patches.bundle_references import resolved
from .patches.files import PatchFiles
from .patches.merge import merge, validation_problems
from .patches.origins import origins_of
from .patches.patch import Origin, Patch
from .patches.presets import preset_patches
from .redaction import Redactor
from .secret_values import named_values
from .sharing.templates import Merges
from .sharing.verdicts import Verdicts
from .startup import startup_problems
from .subnet_families import pod_families

HOSTNAME_DOCUMENT = "HostnameConfig"
# Stands in for the hostname, so that nodes which differ in nothing else share one render.
ANY_HOSTNAME = "any-node"
RUNNING_VERSION = Origin("cluster", "the running Kubernetes version")


@dataclass(frozen=True)
class ClusterInputs:
    """What a render takes from the running cluster rather than from the inventory."""

    kube_proxy: KubeProxyMode
    # The oldest API server's version, for which charts are rendered.
    kubernetes: Version
    inline_cni: bool = True
    # The CNI's version in its pod template, and the last one that rolled out.
    running_cni: Version | None = None
    proven_cni: Version | None = None
    cni_installation: Installation = field(default_factory=Installation)
    # Only the check of the firewall asks, and no config depends on the answer.
    addresses_of: AddressReader = field(default=unknown_addresses, compare=False, repr=False)

    def with_families(self, cluster: Cluster, network: Network, patch_files: PatchFiles) -> "ClusterInputs":
        """A CNI that is not installed yet gets the IP families of the pod subnets."""
        if self.cni_installation.families or not network.agent:
            return self
        families = pod_families(patch_files.for_node(cluster.controlplanes[0]))
        return replace(self, cni_installation=replace(self.cni_installation, families=families))

    def cni_release(self, cluster: Cluster, network: Network, patch_files: PatchFiles) -> Release | None:
        installation = self.with_families(cluster, network, patch_files).cni_installation
        return network.release(cluster, self.kube_proxy, self.running_cni, self.proven_cni, installation)


@dataclass(frozen=True)
class NodeInputs:
    booted: BootedImage = field(default_factory=BootedImage)
    # A component that is not named gets the cluster's version.
    components: Mapping[Component, Version] = field(default_factory=dict)
    # The Talos that has to accept the config now. Without a machine, the inventory's.
    talos: Version | None = None


class IgnoredTag(Problem):
    """A warning that the image tag in a patch is not used."""


@dataclass(frozen=True)
class Rendered:
    config: MachineConfig
    # What talosctl generated, before any patch.
    base: MachineConfig
    patches: tuple[Patch, ...] = field(repr=False)
    image: InstallerImage


@dataclass(frozen=True)
class Recipe:
    """All that a render depends on. Nodes with equal recipes share the work."""

    role: Role
    patches: tuple[Patch, ...]
    versions: tuple[Version, ...]


Sharers = dict[Recipe, list[Node]]


@dataclass(repr=False)
class Renderer:
    _cluster: Cluster
    _presets: Presets
    _bundle: Bundle
    _talosctls: Talosctls
    _manifests: Manifests
    _patch_files: PatchFiles
    _redactor: Redactor
    _warn: Callable[[Problem], None]
    # By the version of talosctl.
    _verdicts: Callable[[Version], Verdicts]

    def __post_init__(self) -> None:
        self._network = self._presets.network(self._cluster.settings)
        self._base = cache(self._generate_base)
        self._inspect = cache(self._inspect_patch)
        self._marked = cache(self._mark_secrets)

    def render(
        self,
        inputs: ClusterInputs,
        nodes: Mapping[Node, NodeInputs],
        problems: list[Problem],
        accepted: Mapping[Node, MachineConfig] | None = None,
    ) -> dict[Node, Rendered]:
        """Return the valid configs by node, and add the other nodes' problems to the list.

        A config that equals the one in `accepted`, which the node already runs, is not validated again.
        """
        manifest = None
        with collecting(problems):
            if any(node.is_controlplane for node in nodes):
                inputs = inputs.with_families(self._cluster, self._network, self._patch_files)
                manifest = self._cni_manifest(inputs)
        images: dict[Node, InstallerImage] = {}
        by_version: dict[Version, Sharers] = {}
        for node, inputs_of in nodes.items():
            with collecting(problems, node.name):
                images[node] = self.image(node, inputs_of)
                recipe = self._recipe(node, inputs, inputs_of, images[node], manifest)
                talos = node.settings.version
                # A node that was upgraded past its inventory may already use what only the newer Talos knows.
                if accepted and node in accepted and inputs_of.talos:
                    talos = max(talos, inputs_of.talos)
                by_version.setdefault(talos, {}).setdefault(recipe, []).append(node)
        built: dict[Node, Rendered] = {}
        for talos, sharers in by_version.items():
            with collecting(problems, *(node.name for group in sharers.values() for node in group)):
                built |= self._render_for(talos, sharers, images, accepted or {}, problems)
        controlplane = next((rendered.config for node, rendered in built.items() if node.is_controlplane), None)
        for node, rendered in built.items():
            problems += (each.on(node.name) for each in self._config_problems(node, rendered, inputs, controlplane))
        return built

    def image(self, node: Node, inputs: NodeInputs) -> InstallerImage:
        storage = self._presets.storage(node.settings)
        factory = self._cluster.settings.image_factory
        return choose_image(node.settings, factory, inputs.booted, storage.extensions if storage else ())

    def defaults(self, role: Role, contract: Minor) -> MachineConfig:
        """Return the config on which the presets and the user's patches layer under that contract."""
        talosctl = self._client(self._cluster.controlplanes[0].settings.version)
        return merge(talosctl, self._generate_base(talosctl, role, contract), self._kept_defaults(role, contract))

    def _client(self, talos: Version) -> Talosctl:
        return self._talosctls.choose(talosctl_fit.to_render(self._cluster.settings.config_contract, talos))

    def _render_for(
        self,
        talos: Version,
        sharers: Sharers,
        images: Mapping[Node, InstallerImage],
        accepted: Mapping[Node, MachineConfig],
        problems: list[Problem],
    ) -> dict[Node, Rendered]:
        """Render the nodes of one Talos version. A rejection is final only from that version's own talosctl."""
        talosctl = self._client(talos)
        built, rejections = self._render_with(talosctl, sharers, images, accepted)
        if not rejections:
            return built
        try:
            own = self._talosctls.own_release(talos)
        except Refusal as refusal:
            if talosctl.version.series < talos.series:
                rejections += refusal.problems
            else:
                self._warn(refusal.problems[0])
        else:
            if own is not talosctl:
                built, rejections = self._render_with(own, sharers, images, accepted)
        problems += rejections
        return built

    def _render_with(
        self,
        talosctl: Talosctl,
        sharers: Sharers,
        images: Mapping[Node, InstallerImage],
        accepted: Mapping[Node, MachineConfig],
    ) -> tuple[dict[Node, Rendered], list[Problem]]:
        contract, roles = self._cluster.settings.config_contract, {recipe.role for recipe in sharers}

        def prepare(role: Role) -> Merges:
            variants = {recipe.patches for recipe in sharers if recipe.role == role}
            return Merges(talosctl, self._base(talosctl, role, contract), variants)

        merges = in_parallel(prepare, roles, CPU_WORKERS)
        verdicts, problems = self._verdicts(talosctl.version), list[Problem]()

        def build(recipe: Recipe) -> dict[Node, Rendered]:
            base, nodes = merges[recipe.role].base, sharers[recipe]
            with collecting(problems, *(node.name for node in nodes)):
                merged = merges[recipe.role].quick(recipe.patches) or merge(talosctl, base, recipe.patches)
                shared = merge(talosctl, merged, list(self._version_patches(recipe, merged)))
                configs = {node: self._named(shared, node) for node in nodes}
                is_running = all(config == accepted.get(node) for node, config in configs.items())
                if not is_running and shared.text not in verdicts:
                    refuse_if_any(validation_problems(talosctl, base, recipe.patches, shared))
                    verdicts.add(shared.text)
                return {node: Rendered(config, base, recipe.patches, images[node]) for node, config in configs.items()}
            return {}

        built: dict[Node, Rendered] = {}
        for part in in_parallel(build, sharers, CPU_WORKERS).values():
            built |= part
        verdicts.save()
        return built, problems

    def _kept_defaults(self, role: Role, contract: Minor) -> list[Patch]:
        return [resolved(patch, self._bundle) for patch in self._patch_files.kept_defaults(role, contract)]

    def _cni_manifest(self, inputs: ClusterInputs) -> str | None:
        release = inputs.cni_release(self._cluster, self._network, self._patch_files)
        if isinstance(release, HelmRelease) and inputs.inline_cni:
            return self._manifests.inline(release, inputs.kubernetes)
        return None

    def _recipe(
        self, node: Node, inputs: ClusterInputs, own: NodeInputs, image: InstallerImage, manifest: str | None
    ) -> Recipe:
        # A render with a throw-away secrets bundle, as for a pull request, reaches no node.
        if not self._bundle.is_stand_in:
            refuse_if_any(self._patch_files.absent_files(node))
        user_patches = [resolved(patch, self._bundle) for patch in self._patch_files.for_node(node)]
        for patch in user_patches:
            self._inspect(patch)
        can_share = self._cluster.settings.config_contract >= HOSTNAME_DOCUMENT_CONTRACT and not any(
            patch.target == HOSTNAME_DOCUMENT for patch in user_patches
        )
        presets = preset_patches(
            self._cluster,
            node,
            self._presets,
            image=image.reference,
            hostname=ANY_HOSTNAME if node.hostname and can_share else node.hostname,
            kube_proxy=inputs.kube_proxy,
            cni_manifest=manifest,
            user_patches=user_patches,
            talos=min(node.settings.version, own.talos or node.settings.version).series,
        )
        versions = tuple(own.components.get(component, inputs.kubernetes) for component in COMPONENTS)
        kept = self._kept_defaults(node.role, self._cluster.settings.config_contract)
        return Recipe(node.role, (*kept, *map(self._marked, [*presets, *user_patches])), versions)

    def _mark_secrets(self, patch: Patch) -> Patch:
        """Only variables can bring a secret into a patch that is not encrypted."""
        is_file = patch.origin.layer.startswith(("group", "host"))
        if patch.origin.is_encrypted or (is_file and not patch.origin.is_template):
            return patch
        return replace(patch, secrets=self._redactor.encrypted_values_in(patch.data))

    def _inspect_patch(self, patch: Patch) -> None:
        self._redactor.learn(patch.data)
        if patch.origin.is_encrypted and patch.origin.is_template:
            # Its values can be told apart only now that it is rendered.
            self._redactor.learn_encrypted(patch.origin.source, named_values(patch.data))
        for warning in patch_lint.warnings(patch):
            self._warn(warning)

    def _generate_base(self, talosctl: Talosctl, role: Role, contract: Minor) -> MachineConfig:
        settings = self._cluster.settings
        try:
            text = talosctl.generate_config(
                name=settings.cluster_name,
                endpoint=settings.endpoint,
                role=role,
                bundle=self._bundle,
                contract=contract,
                kubernetes=settings.kubernetes_version,
            )
        except ConfigRejected as error:
            raise Refusal(Problem(f"{self._bundle.source} or talos_endpoint", str(error))) from None
        return MachineConfig(text)

    def _named(self, config: MachineConfig, node: Node) -> MachineConfig:
        if config.documents.get(HOSTNAME_DOCUMENT, {}).get("hostname") != ANY_HOSTNAME:
            return config
        [document] = forms.HOSTNAME.patches(HOSTNAME_DOCUMENT_CONTRACT, node.role, node.hostname)
        return config.with_document(HOSTNAME_DOCUMENT, document)

    def _version_patches(self, recipe: Recipe, config: MachineConfig) -> Iterator[Patch]:
        """Only the upgrade playbook moves Kubernetes, so a patch may choose an image's repository but not its tag."""
        for (component, (section, kind)), version in zip(COMPONENTS.items(), recipe.versions, strict=True):
            image = config.images.get(component, "")
            if (written := image_version(image)) in (None, version):
                continue
            has_document = kind in config.documents
            if written != self._cluster.settings.kubernetes_version:
                path = (kind, "image") if has_document else (MAIN, *section, "image")
                cause = f"the tag of the {component} image follows talos_kubernetes_version, so {written} is ignored"
                for origin in origins_of(path, recipe.patches):
                    self._warn(IgnoredTag(origin.source, cause))
            fields: Any = {"image": retagged(image, version)}
            document = forms.document(kind, **fields) if has_document else nest(section, fields)
            yield Patch.from_data(RUNNING_VERSION, document)

    def _config_problems(
        self, node: Node, rendered: Rendered, inputs: ClusterInputs, controlplane: MachineConfig | None
    ) -> Iterator[Problem]:
        if not node.is_controlplane:
            cause = "a worker may not taint itself: until the taint is set otherwise, none of its labels are applied"
            for origin in origins_of(paths.parse("machine.nodeTaints"), rendered.patches):
                self._warn(Problem(origin.source, cause, "Move it to talos_node_taints."))
        families = inputs.cni_installation.families
        for warning in self._network.config_warnings(self._cluster, rendered.config, inputs.kube_proxy, families):
            self._warn(warning)
        membership = Membership(self._cluster, node, rendered.config, self._network, controlplane, inputs.addresses_of)
        for warning in membership.warnings():
            self._warn(warning)
        contradictions = (
            *self._network.config_problems(rendered.config, node.role, inputs.kube_proxy),
            *self._network.value_problems(self._cluster, rendered.config, inputs.kube_proxy, families),
        )
        for path, problem in (
            *safety.config_problems(self._cluster, node, rendered.config),
            *startup_problems(rendered.config, node.settings.version.series),
            *membership.problems(),
            *((paths.parse(problem.subject), problem) for problem in contradictions),
        ):
            sources = [origin.source for origin in origins_of(path, rendered.patches)]
            yield replace(problem, subject=": ".join([*sources, problem.subject]))
