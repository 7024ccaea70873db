"""Checking and pulling an image before a node is drained for it."""

from collections.abc import Iterator, Sequence

from ..._base.commands import command
from ..._base.errors import Problem, Refusal, Unreachable, collecting, name_some, refuse_if_any
from ..._base.parallel import in_parallel
from ..._clients.image_factory import has_image
from ..._clients.talos_api import RpcError
from ..._cluster.configure.converge import register_image
from ..._cluster.configure.plan import NodePlan
from ..._cluster.session import Session
from ..._config import impact
from ..._contracts.plan import Step
from ..._talos.image import InstallerImage
from ..._talos.machine import Machine
from ..._talos.schematic import STOCK

REMEDY = "Check the version, the schematic and the names of the extensions."
CHECK_NODE = "Check the node's mirrors, DNS and registry credentials; a slow line needs a longer talos_wait_timeout."
REGISTRIES_FIRST = (
    "It still has its old registry settings. Roll the new ones out first, with the image that it runs now: "
    f"run {command('site')} and {command('upgrade')} before you change talos_version or the schematic."
)


def require_installer(session: Session, image: InstallerImage) -> None:
    """Refuse an image that the factory says it lacks. It may not know the schematic yet, so only the version counts."""
    reference = image.reference
    if image.to_register:
        reference = reference.replace(image.to_register.id, STOCK.id)
    _refuse_if_missing(session, image, reference)


def _refuse_if_missing(session: Session, image: InstallerImage, reference: str) -> None:
    if has_image(session.web, session.settings.image_factory, reference) is False:
        raise Refusal(Problem(image.reference, "the Image Factory has no such installer image", REMEDY))


def pull_step(session: Session, plans: Sequence[NodePlan]) -> Step:
    """Pull on every node, since each has its own mirrors, DNS and credentials. From 1.13 on, the install reuses it."""
    images = {plan.rendered.image.reference: plan.rendered.image for plan in plans}

    def hosts_with(reference: str) -> list[str]:
        return [plan.node.name for plan in plans if plan.rendered.image.reference == reference]

    def pull_everywhere() -> None:
        problems: list[Problem] = []

        def pull_on(plan: NodePlan) -> None:
            remedy = REGISTRIES_FIRST if plan.concerns(impact.REGISTRIES) else CHECK_NODE
            with collecting(problems, plan.node.name):
                pull(session, plan.machine, plan.rendered.image.reference, "system", remedy)

        for reference, image in images.items():
            with collecting(problems, *hosts_with(reference)):
                register_image(session, image)
                _refuse_if_missing(session, image, reference)
        refuse_if_any(problems)
        in_parallel(lambda index: pull_on(plans[index]), range(len(plans)))
        refuse_if_any(problems)

    def unchecked() -> Iterator[Problem]:
        for reference in images:
            if has_image(session.web, session.settings.image_factory, reference) is None:
                yield Problem(reference, "only a node can tell whether it exists, and check mode asks none")

    names = name_some([plan.node.name for plan in plans])
    return Step(f"Pull the installer on {names}.", pull_everywhere, forecast=unchecked)


def pull(session: Session, machine: Machine, reference: str, namespace: str, remedy: str = CHECK_NODE) -> None:
    try:
        arguments = ("image", "pull", reference, "--namespace", namespace)
        session.talos.call(machine.address, *arguments, timeout=session.settings.wait_timeout)
    except (RpcError, Unreachable) as error:
        raise Refusal(Problem(reference, f"it cannot be pulled: {error}", remedy)) from None
