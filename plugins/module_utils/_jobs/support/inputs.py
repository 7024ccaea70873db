"""What a public report may show of the controller, the inventory and the cluster folder."""

import json
import platform
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from ..._base import yaml_text
from ..._base.errors import TalosError
from ..._cluster.bootstrap_folder import read_bootstrap
from ..._cluster.context import Context
from ..._config.redaction import HIDDEN
from ..._inventory.variables.fields import PREFIX, Variables
from .configs import ConfigFilter
from .report import ClusterReport

COLLECTION = Path(__file__).parents[4]
# Beside these, a report shows the variables that are a number, a switch or a choice.
PUBLIC_VARIABLES = """
    cluster_name endpoint config_contract bootstrap_host nodes hostname extensions platform max_unavailable
    maintenance_address storage_disk_selector csi_ignore ceph_ignore argocd_namespace flux_namespace
"""


def controller_versions(context: Context) -> dict[str, Any]:
    return {
        "bronze.talos": _own_version(),
        "ansible-core": yaml_text.dig(context.variables.get("ansible_version"), "full"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "awx": context.controller.under_awx,
    }


def _own_version() -> Any:
    """An installed collection has the first file, and a checkout the second."""
    with suppress(OSError):
        return json.loads((COLLECTION / "MANIFEST.json").read_text())["collection_info"]["version"]
    with suppress(OSError):
        return yaml_text.load((COLLECTION / "galaxy.yml").read_text())["version"]
    return None


def add_inventory(report: ClusterReport, config_filter: ConfigFilter) -> None:
    cluster = report.session.cluster
    hosts = {
        node.name: {"role": node.role, "ansible_host": node.address, **_variables(report, node.settings)}
        for node in cluster.nodes
    }
    report.files["inventory.yaml"] = {"cluster": _variables(report, cluster.settings), "hosts": hosts}
    config_filter.vouch_for(report.files["inventory.yaml"])
    if proxy := cluster.settings.proxy:
        report.secrets.add([proxy.user, proxy.password])


def _variables(report: ClusterReport, settings: Variables) -> dict[str, Any]:
    """Return the variables that are set."""
    shown: dict[str, Any] = {}
    for name in sorted(settings.model_fields_set):
        value = getattr(settings, name)
        if name == "install_disk" and isinstance(value, str):
            shown[PREFIX + name] = value
        elif name in PUBLIC_VARIABLES.split() or name.endswith("version") or isinstance(value, int):
            shown[PREFIX + name] = value if type(value) is not tuple else list(value)
        elif isinstance(value, str) and value in _choices(type(settings).model_fields[name].annotation):
            shown[PREFIX + name] = value
        else:
            shown[PREFIX + name] = HIDDEN
            # The patches are filtered one by one, and the controller's paths are replaced where they stand.
            if name != "patches" and not isinstance(value, Path):
                report.secrets.add_possible(settings.model_dump(include={name}, warnings=False))
    return shown


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for each in get_args(annotation) for choice in _choices(each)]


def add_cluster_folder(report: ClusterReport, config_filter: ConfigFilter) -> None:
    """Add the patches. The other files are opened only so that their secrets are known."""
    session = report.session
    patches: dict[tuple[str, str], dict[str, Any]] = {}
    for node in session.cluster.nodes:
        # The error may quote the file.
        with report.attempt("patches", reason="some cannot be read; the playbook validate says why"):
            for patch in session.patch_files.for_node(node):
                key = patch.origin.source, patch.text
                if key not in patches:
                    is_secret = patch.origin.is_encrypted or ".secret." in patch.origin.source
                    if not is_secret:
                        config_filter.vouch_for(patch.data)
                    content = config_filter.shown(patch.data)
                    patches[key] = {"source": key[0], "hosts": [], "patch": HIDDEN if is_secret else content}
                patches[key]["hosts"].append(node.name)
    report.files["patches.yaml"] = list(patches.values())
    with suppress(TalosError):
        report.secrets.add_possible(list(read_bootstrap(session, locked=[]).values()))
    with suppress(TalosError):
        if session.has_bundle:
            report.secrets.add_possible(session.bundle.data)
