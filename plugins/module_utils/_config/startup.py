"""Settings that pass validation, and then keep a control plane's components from starting."""

import re
from collections.abc import Iterator

from .._model.errors import Problem
from .._model.machine_config import COMPONENTS, MAIN, Component, MachineConfig
from .._model.versions import Minor
from .._model.yaml_text import dig
from .paths import Path

# Talos renders no pod for a component whose extraArgs hold one of its own flags.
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
}
RESERVED_SINCE = {("kube-apiserver", "tls-min-version"): Minor(1, 14)}
OLDEST_ETCD = {Minor(1, 14): Minor(3, 6)}


def startup_problems(config: MachineConfig, talos: Minor) -> Iterator[tuple[Path, Problem]]:
    """Each with the path at fault, so that the patch behind it can be named."""
    if dig(config.main, "machine", "type") == "worker":
        return
    for component, reserved in RESERVED_FLAGS.items():
        section, kind = COMPONENTS[component]
        place = (kind,) if kind in config.documents else (MAIN, *section)
        for flag in config.section(section, kind).get("extraArgs") or ():
            if flag in reserved or ((since := RESERVED_SINCE.get((component, flag))) and talos >= since):
                cause = f"Talos {talos} sets this flag itself, and would start no {component}"
                yield (*place, "extraArgs", flag), Problem(flag, cause, "Remove it.")
    path = (MAIN, "cluster", "etcd", "image")
    # Some registries' tags have no "v".
    tag = re.search(r":v?(\d+)\.(\d+)\.[^/]*$", dig(config.documents, *path, default=""))
    pinned = tag and Minor(int(tag[1]), int(tag[2]))
    oldest = max((etcd for since, etcd in OLDEST_ETCD.items() if talos >= since), default=None)
    if pinned and oldest and pinned < oldest:
        cause = f"Talos {talos} does not run etcd {pinned}"
        yield path, Problem("cluster.etcd.image", cause, f"Move etcd to {oldest} first.")
