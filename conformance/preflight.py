"""The checks that come before any write, and the copy of the cluster folder."""

import shutil
import socket
import ssl
from fnmatch import fnmatch
from pathlib import Path

from conformance.errors import Failure
from conformance.inventory import Inventory
from conformance.talos import Talos

# The secrets of the user's cluster, and what the collection wrote for it.
NOT_COPIED = ("secrets.yaml*", "secrets.sops.yaml*", "*-trust-anchor.pem", "bundles", "out", "gitops", ".git")


def require_consent(inventory: Inventory, confirm: str) -> None:
    if confirm != inventory.name:
        hosts = ", ".join(host.name for host in inventory.hosts)
        raise Failure(
            f"The scenario installs Talos on {hosts}, breaks the cluster on purpose, and wipes the machines. "
            f"To consent, name the cluster: CONFIRM={inventory.name}"
        )


def require_blank_machines(inventory: Inventory, talos: Talos) -> None:
    if problems := [problem for host in inventory.hosts if (problem := talos.maintenance_problem(host))]:
        raise Failure("\n- ".join(["Every machine must be in maintenance mode. Nothing was changed.", *problems]))


def require_unused_endpoint(inventory: Inventory) -> None:
    """An inventory that was copied from a live cluster may still have that cluster's VIP."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with socket.create_connection(inventory.server, timeout=5) as connection:
            # A load balancer with no backend accepts the connection, but completes no handshake.
            context.wrap_socket(connection, server_hostname=inventory.server[0]).close()
    except OSError:
        return
    raise Failure(
        f"A server already answers at {inventory.endpoint}, so that may be another cluster's endpoint. "
        "Give these machines a talos_endpoint and a VIP of their own. Nothing was changed."
    )


def copy_cluster_folder(source: Path, target: Path) -> None:
    """Links are followed, so that no later write reaches the user's files through one."""
    if not source.is_dir():
        raise Failure(
            f"The cluster folder {source} does not exist. Create it, or name the project's folder in PROJECT."
        )
    if target.resolve().is_relative_to(source.resolve()):
        raise Failure(f"OUT is inside the cluster folder {source}. Name a folder outside it.")

    def left_out(directory: str, names: list[str]) -> list[str]:
        if Path(directory) != source:
            return []
        return [name for name in names if any(fnmatch(name, pattern) for pattern in NOT_COPIED)]

    try:
        shutil.copytree(source, target, ignore=left_out)
    except OSError as error:
        raise Failure(f"The cluster folder {source} cannot be copied: {error}") from None
