"""The images and manifests that the machine configs make Talos fetch."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial

import yaml

from ...._base import yaml_text
from ...._base.errors import TalosError
from ...._base.text import as_text
from ...._base.versions import Version
from ...._base.yaml_text import dig
from ...._cluster.session import Session
from ...._config.follow_ups import runs_coredns
from ...._config.kubernetes.images import images_in
from ...._config.paths import leaves
from ...._config.redaction import mask_patterns
from ...._config.render import Rendered
from ...._inventory.cluster import Node
from ...._talos.default_images import Part, by_part, default_images, nearest_known
from ...._talos.machine_config import MachineConfig
from .listing import Listing

# In containerd's settings, in the forms of its versions 1 and 2.
SANDBOX = re.compile(r"""^\s*sandbox(?:_image)?\s*=\s*["']([^"']+)["']""", re.MULTILINE)


def list_configs(session: Session, listing: Listing, configs: Mapping[Node, Rendered]) -> None:
    defaults = cache(partial(_defaults, session, listing))
    inline: dict[tuple[str, str], None] = {}
    urls: dict[str, Mapping[str, str]] = {}
    for node, rendered in configs.items():
        config = rendered.config
        # A patch may name another installer than the one that an upgrade takes.
        listing.add_images([rendered.image.reference, config.installer], "installer")
        for user, reference in _images(config, defaults(node.settings.version)):
            listing.add_images([reference], user)
        if config.is_controlplane:
            inline |= dict.fromkeys(config.inline_manifests.items())
            urls |= _manifest_urls(config)
    for name, text in inline:
        _list_manifest(listing, text, f"the inline manifest {name}")
    for url, headers in urls.items():
        shown = mask_patterns(url)
        listing.manifests.append(shown)
        try:
            _list_manifest(listing, as_text(session.web.fetch(url, headers=headers)), shown)
        except TalosError as error:
            listing.unknown.append(f"the images in {shown}, since {mask_patterns(str(error))}")


def _defaults(session: Session, listing: Listing, talos: Version) -> dict[Part, str]:
    """A release that is newer than our table is asked through its own talosctl, which has the same defaults."""
    known = nearest_known(talos)
    if known == talos:
        return default_images(talos)
    with suppress(TalosError):
        client = session.talosctls.own_release(talos)
        if client.version == talos and not (output := client.program.run(["image", "k8s-bundle"])).code:
            return default_images(known) | by_part(output.stdout.split())
    listing.unknown.append(
        f"the tags of etcd, CoreDNS, Flannel and the sandbox image in Talos {talos}, since its own talosctl is not at"
        f" hand. Those of {known} are listed; compare them with `talosctl image k8s-bundle` of {talos}"
    )
    return default_images(known)


def _images(config: MachineConfig, defaults: Mapping[Part, str]) -> Iterator[tuple[str, str]]:
    """Yield what the node runs, each with its image."""
    yield from ((component, image) for component, image in config.images.items() if config.runs(component))
    texts = (value for _, value in leaves(list(config.documents.values())) if isinstance(value, str))
    for image in [image for text in texts for image in SANDBOX.findall(text)] or [defaults["pause"]]:
        yield "sandbox", image
    pods = [*dig(config.main, "machine", "pods", default=()), *config.of_kind("KubeStaticPodConfig")]
    yield from (("static pod", image) for image in images_in(pods))
    yield from (("ContainerConfig", image) for image in images_in(config.of_kind("ContainerConfig")))
    extensions = dig(config.main, "machine", "install", "extensions", default=())
    yield from (("system extension", image) for image in images_in(extensions))
    if not config.is_controlplane:
        return
    yield "etcd", dig(config.main, "cluster", "etcd", "image") or defaults["etcd"]
    if runs_coredns(config):
        yield "coredns", config.section(("cluster", "coreDNS"), "KubeCoreDNSConfig").get("image") or defaults["coredns"]
    if config.talos_cni == "flannel":
        yield "flannel", defaults["flannel"]
        flannel = config.section(("cluster", "network", "cni", "flannel"), "KubeFlannelCNIConfig")
        if flannel.get("kubeNetworkPoliciesEnabled"):
            yield "flannel", defaults.get("kube-network-policies", "")


def _manifest_urls(config: MachineConfig) -> dict[str, Mapping[str, str]]:
    """Return each URL with the headers that Talos sends to it."""
    cluster = dig(config.main, "cluster", default={})
    cloud = dig(cluster, "externalCloudProvider", default={})
    plain = [*dig(cluster, "network", "cni", "urls", default=()), *(cloud.get("manifests") or ())]
    urls: dict[str, Mapping[str, str]] = {url: {} for url in plain}
    headers = dig(cluster, "extraManifestHeaders", default={})
    urls |= dict.fromkeys(dig(cluster, "extraManifests", default=()), headers)
    return urls | {each["url"]: each.get("headers") or {} for each in config.of_kind("KubeExternalManifestConfig")}


def _list_manifest(listing: Listing, text: str, source: str) -> None:
    try:
        documents = yaml_text.load_all(text)
    except yaml.YAMLError as error:
        listing.unknown.append(f"the images in {source}, which is not YAML: {yaml_text.describe_error(error)}")
        return
    objects = [each for each in documents if isinstance(each, dict)]
    if len(objects) < len(documents):
        listing.unknown.append(f"the images in {source}, which holds something else than Kubernetes objects")
    listing.add_images(images_in(objects), source)
