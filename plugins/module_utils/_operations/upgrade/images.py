"""Making sure of an image before a node is drained for it."""

from collections.abc import Iterator

from ..._base.errors import Problem, Refusal, Unreachable
from ..._clients import descriptors
from ..._clients.image_factory import has_image
from ..._clients.talos_api import RpcError
from ..._cluster.configure.converge import register_image
from ..._cluster.configure.plan import NodePlan
from ..._cluster.session import Session
from ..._config import impact
from ..._talos.image import InstallerImage
from ..._talos.machine import Machine
from ..._talos.schematic import STOCK
from ..._talos.talosctl_fit import pipe_problems

REMEDY = "Check the version, the schematic and the names of the extensions."
CHECK_NODE = "Check the node's mirrors, DNS and registry credentials; a slow line needs a longer talos_wait_timeout."
REGISTRIES_FIRST = (
    "It still has its old registry settings. Roll the new ones out first, with the image that it runs now: "
    "run site.yml and upgrade.yml before you change talos_version or the schematic."
)


def require_installer(session: Session, image: InstallerImage) -> None:
    """As far as the factory tells."""
    reference = image.reference
    if not session.check_mode:
        register_image(session, image)
    elif image.to_register:
        # The factory may not know the schematic yet, and check mode does not tell it. The version can be checked.
        reference = reference.replace(image.to_register.id, STOCK.id)
    exists = has_image(session.web, session.settings.image_factory, reference)
    if exists is False:
        raise Refusal(Problem(image.reference, "the Image Factory has no such installer image", REMEDY))
    if exists is None and session.check_mode:
        session.warn(Problem(image.reference, "only a node can tell whether it exists, and check mode asks none"))


def pull_installer(session: Session, plan: NodePlan) -> None:
    """Each node has mirrors, names and credentials of its own. From 1.13 on, the install reuses what is pulled here."""
    if not session.check_mode:
        is_pending = plan.concerns(impact.REGISTRIES)
        pull(
            session,
            plan.machine,
            plan.rendered.image.reference,
            "system",
            REGISTRIES_FIRST if is_pending else CHECK_NODE,
        )


def pull(session: Session, machine: Machine, reference: str, namespace: str, remedy: str = CHECK_NODE) -> None:
    try:
        arguments = ("image", "pull", reference, "--namespace", namespace)
        session.talos.call(machine.address, *arguments, timeout=session.settings.wait_timeout)
    except (RpcError, Unreachable) as error:
        raise Refusal(Problem(reference, f"it cannot be pulled: {error}", remedy)) from None


def client_problems(session: Session, machine: Machine) -> Iterator[Problem]:
    if not descriptors.CAN_BE_REREAD:
        yield from pipe_problems(session.talosctl.version, machine.version)
