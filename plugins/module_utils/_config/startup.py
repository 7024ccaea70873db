"""Settings that pass validation, and then keep a node from booting or a component from starting."""

import posixpath
import re

from .._base.compatibility.etcd import OLDEST_ETCD
from .._base.errors import Problem
from .._base.versions import Minor
from .._base.yaml_text import dig
from .._talos.etcd_space import QUOTA_FLAG
from .._talos.machine_config import COMPONENTS, MAIN, Component, MachineConfig
from . import subnets
from .etcd_version import etcd_flag_problems, pinned_version
from .kubernetes.removed_settings import removed_settings
from .paths import Findings, Item

# Talos does not start a component whose extraArgs hold one of its own flags.
RESERVED_FLAGS: dict[Component, list[str]] = {
    "kube-apiserver": """
        authorization-config client-ca-file encryption-provider-config etcd-cafile etcd-certfile etcd-keyfile
        etcd-servers kubelet-client-certificate kubelet-client-key proxy-client-cert-file proxy-client-key-file
        requestheader-client-ca-file service-account-key-file service-account-signing-key-file tls-cert-file
        tls-private-key-file
    """.split(),
    "kube-controller-manager": """
        authentication-kubeconfig authorization-kubeconfig cluster-signing-cert-file cluster-signing-key-file
        root-ca-file service-account-private-key-file
    """.split(),
    "kube-scheduler": "authentication-kubeconfig authorization-kubeconfig config kubeconfig".split(),
    "kubelet": "bootstrap-kubeconfig cert-dir config container-runtime container-runtime-endpoint kubeconfig".split(),
}
RESERVED_SINCE = {("kube-apiserver", "tls-min-version"): Minor(1, 14)}
# These depend on whether a document or a section of the main one configures the component.
RESERVED_IN_DOCUMENT = {("kube-apiserver", "authentication-config"), ("kube-proxy", "config")}
RESERVED_IN_SECTION = {("kube-proxy", "kubeconfig")}

ETCD_FLAGS = """
    auto-tls cert-file client-cert-auth data-dir key-file listen-client-urls listen-peer-urls name peer-auto-tls
    peer-cert-file peer-client-cert-auth peer-key-file peer-trusted-ca-file trusted-ca-file
""".split()
ETCD_FLAGS_RENAMED = Minor(1, 14)
OLDER_ETCD_FLAGS = """
    experimental-compact-hash-check-enabled experimental-initial-corrupt-check
    experimental-watch-progress-notify-interval
""".split()
NEWER_ETCD_FLAGS = "feature-gates listen-client-http-urls tls-min-version watch-progress-notify-interval".split()
GO_INTEGER = re.compile(r"[+-]?(\d+(_\d+)*|0[xX](_?[\da-fA-F])+)")

FILE_OPERATIONS = ("create", "overwrite", "append")
STATIC_PODS = "/etc/kubernetes/manifests"
CRI_CUSTOMIZATION = "/etc/cri/conf.d/20-customization.part"
IGNORES_SECOND_CUSTOMIZATION = Minor(1, 14)


def startup_problems(config: MachineConfig, talos: Minor) -> Findings:
    """Yield each problem with the path at fault, so that the patch behind it can be named."""
    yield from _file_problems(config, talos)
    yield from _disk_problems(config)
    yield from removed_settings(config)
    if dig(config.main, "machine", "type") == "worker":
        yield from _flag_problems(config, "kubelet", talos)
        return
    yield from _probe_problems(config)
    yield from subnets.start_problems(config, talos)
    for component in COMPONENTS:
        if component != "kube-proxy" or config.kube_proxy_enabled:
            yield from _flag_problems(config, component, talos)
    yield from _etcd_problems(config, talos)
    yield from etcd_flag_problems(config, talos)


def _file_problems(config: MachineConfig, talos: Minor) -> Findings:
    files = [file for file in dig(config.main, "machine", "files", default=[]) if file]
    names = [str(file.get("path") or "") for file in files]
    for file, name in zip(files, names, strict=True):
        if file.get("op") not in FILE_OPERATIONS:
            fault, remedy = "it has no op that Talos knows", "Set op to create, overwrite or append."
        elif not posixpath.basename(name):
            fault, remedy = "its path names no file", "Write it as in /var/etc/motd."
        elif file["op"] == "create" and not _can_be_created(name):
            fault = "Talos creates files only under /var"
            remedy = "Move it there, or use op: overwrite for a file that exists."
        elif name == CRI_CUSTOMIZATION and names.count(name) > 1 and talos < IGNORES_SECOND_CUSTOMIZATION:
            fault, remedy = "it is listed more than once", "Join the contents in one entry."
        else:
            continue
        problem = Problem(f"machine.files[{name}]", f"{fault}, so each boot would fail", remedy)
        yield (MAIN, "machine", "files", Item(name)), problem


def _can_be_created(name: str) -> bool:
    is_in_var = name.lstrip("/").startswith("var/")
    return is_in_var or name == CRI_CUSTOMIZATION or posixpath.normpath(posixpath.dirname(name)) == STATIC_PODS


def _disk_problems(config: MachineConfig) -> Findings:
    for disk in dig(config.main, "machine", "disks", default=[]):
        device = str(dig(disk, "device", default=""))
        if not device.lstrip("/").startswith("dev/"):
            cause = "its device is not under /dev, so each boot would wait for it in vain"
            problem = Problem(f"machine.disks[{device}]", cause, "Write it as in /dev/sdb.")
            yield (MAIN, "machine", "disks", Item(device)), problem


def _probe_problems(config: MachineConfig) -> Findings:
    anonymous = ("KubeAuthenticationConfig", "configuration", "anonymous", "enabled")
    server = config.documents.get("KubeAPIServerConfig")
    if server and server.get("startupProbes", True) and dig(config.documents, *anonymous) is False:
        cause = "the API server's probes are anonymous, so they would fail, and the kubelet would keep restarting it"
        remedy = "Allow anonymous requests to /livez and /readyz, or set startupProbes of KubeAPIServerConfig to false."
        yield anonymous, Problem("KubeAuthenticationConfig", cause, remedy)


def _flag_problems(config: MachineConfig, component: Component, talos: Minor) -> Findings:
    section, kind = COMPONENTS[component]
    has_document = kind in config.documents
    place = (kind,) if has_document else (MAIN, *section)
    for flag in config.section(section, kind).get("extraArgs") or ():
        since = RESERVED_SINCE.get((component, flag))
        if (
            flag in RESERVED_FLAGS.get(component, ())
            or (component, flag) in (RESERVED_IN_DOCUMENT if has_document else RESERVED_IN_SECTION)
            or (since and talos >= since)
        ):
            yield (*place, "extraArgs", flag), _reserved(flag, component, talos)


def _etcd_problems(config: MachineConfig, talos: Minor) -> Findings:
    place = (MAIN, "cluster", "etcd")
    reserved = ETCD_FLAGS + (NEWER_ETCD_FLAGS if talos >= ETCD_FLAGS_RENAMED else OLDER_ETCD_FLAGS)
    for flag in dig(config.documents, *place, "extraArgs", default=()):
        if flag in reserved:
            yield (*place, "extraArgs", flag), _reserved(flag, "etcd", talos)
    stated = dig(config.documents, *place, "extraArgs", QUOTA_FLAG, default=[])
    for quota in stated if isinstance(stated, list) else [stated]:
        if not GO_INTEGER.fullmatch(str(quota)):
            cause = f'etcd takes only a number of bytes, and would not start with "{quota}"'
            yield (*place, "extraArgs", QUOTA_FLAG), Problem(QUOTA_FLAG, cause, f'For 8 GiB, write "{8 * 1024**3}".')
    pinned = pinned_version(config)
    oldest = max((etcd for since, etcd in OLDEST_ETCD.items() if talos >= since), default=None)
    if pinned and oldest and pinned.series < oldest:
        cause = f"Talos {talos} does not run etcd {pinned.series}"
        yield (*place, "image"), Problem("cluster.etcd.image", cause, f"Move etcd to {oldest} first.")


def _reserved(flag: str, component: str, talos: Minor) -> Problem:
    return Problem(flag, f"Talos {talos} sets this flag itself, and would start no {component}", "Remove it.")
