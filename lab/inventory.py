"""Writes what lets playbooks run from the lab's directory with no other option."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import yaml

from lab import downloads, git, programs
from lab.factory import minor
from lab.layout import Layout
from lab.network import Block, authority

HEADER = "# Written by `lab up`.\n"
DATA_DISK = "disk.transport == 'nvme' && !system_disk"


def _contract(version: str) -> str:
    """The machines' own, if a talosctl at hand can render it."""
    return f"v1.{minor(version) if programs.own_talosctl(minor(version)) else programs.DEFAULT_TALOSCTL}"


def write(
    layout: Layout,
    block: Block,
    options: Mapping[str, Any],
    groups: Mapping[str, Mapping[str, str]],
    chart_variables: Mapping[str, Any],
) -> None:
    """`groups` gives the addresses of the `cp` and `w` machines by name."""
    repository = f"http://{block.http_authority}/charts"
    variables = {
        "talos_cluster_name": options["name"],
        "talos_endpoint": f"https://{authority(block.vip, 6443)}",
        "talos_version": options["talos_version"],
        "talos_config_contract": _contract(options["talos_version"]),
        "talos_kubernetes_version": "v1.34.3",
        "talos_install_disk": "/dev/sda",
        **({} if groups["w"] else {"talos_schedule_on_controlplanes": True}),
        "talos_image_factory": f"http://{block.http_authority}",
        **downloads.variables(block.http_authority),
        "talos_cilium_repo": repository,
        "talos_argocd_repo": repository,
        "talos_flux_repo": repository,
        # The lab has no such charts. These keep `artifacts`, which reads them, away from the internet.
        "talos_longhorn_repo": repository,
        "talos_rook_repo": repository,
        **({"talos_gitops": "flux"} if options["gitops"] == "flux" else {}),
        **({"talos_gitops_repo": f"http://{block.http_authority}{git.PATH}"} if options["git"] else {}),
        **chart_variables,
    }
    children: dict[str, dict[str, Any]] = {
        group: {"hosts": {name: {"ansible_host": address} for name, address in groups[prefix].items()}}
        for group, prefix in (("talos_controlplane", "cp"), ("talos_worker", "w"))
    }
    if groups["w"] and options["storage"]:
        children["talos_worker"]["vars"] = {
            "talos_storage_preset": options["storage"],
            "talos_storage_disk_selector": DATA_DISK,
        }
    inventory = {"all": {"vars": variables, "children": children}}
    layout.inventory.write_text(HEADER + yaml.dump(inventory, Dumper=yaml.CSafeDumper, sort_keys=False))
    settings = layout.root / "ansible.cfg"
    if not settings.exists():
        settings.write_text(
            f"{HEADER}[defaults]\ninventory = {layout.inventory.name}\nstdout_callback = bronze.talos.progress\n"
        )
    (layout.root / "clusters" / options["name"]).mkdir(parents=True, exist_ok=True)
