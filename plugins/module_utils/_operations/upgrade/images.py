"""Making sure of an image before a node is drained for it."""

from ..._clients.image_factory import has_image
from ..._clients.talos_api import RpcError
from ..._model.errors import Problem, Refusal
from ..._model.image import InstallerImage
from ..._model.machine import Machine
from ..._model.schematic import STOCK
from ..converge import register_image
from ..session import Session

REMEDY = "Check the version, the schematic and the names of the extensions."


def require_installer(session: Session, image: InstallerImage, machine: Machine) -> None:
    """The factory is asked first. A node has the last word, as it may have mirrors and credentials that we lack."""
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
    elif exists is None:
        pull(session, machine, image.reference, "system")


def pull(session: Session, machine: Machine, reference: str, namespace: str) -> None:
    session.before_write()
    try:
        arguments = ("image", "pull", reference, "--namespace", namespace)
        session.talos.call(machine.address, *arguments, timeout=session.settings.wait_timeout)
    except RpcError as error:
        raise Refusal(Problem(reference, f"it cannot be pulled: {error}")) from None
