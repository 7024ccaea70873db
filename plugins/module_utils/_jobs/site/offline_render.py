"""Writing configs and user data to `out/`, without asking any node."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jinja2 import Template

from ..._base.errors import Problem, Refusal, collecting, refuse_if_any
from ..._clients.files import prepare_private, write_if_changed
from ..._cluster.session import Session
from ..._cluster.unknown_nodes import unused_patch_problems
from ..._config.node_ips import SecondFamily, problems_without_machine
from ..._config.render import ClusterInputs, NodeInputs, Rendered
from ..._config.userdata import load_template, render_userdata
from ..._contracts.release import HelmRelease
from ..._inventory.cluster import Node
from ..._talos.schematic import STOCK


@dataclass
class Renders:
    configs: Mapping[Node, Rendered]
    assumptions: list[str]
    userdata: dict[Node, str] = field(default_factory=dict)
    # Hosts whose user data could not be made, each with the cause.
    shortfalls: dict[str, str] = field(default_factory=dict)


def render_offline(session: Session, nodes: Sequence[Node]) -> Renders:
    settings = session.settings
    problems = list(unused_patch_problems(session))
    if settings.render_stage is None and session.cluster.folder.gitops.is_dir():
        cause = f"gitops/ exists, so {session.gitops.name} may own the CNI, and an inline manifest would then revert it"
        remedy = "Set it to joined for a running cluster, or to bootstrap for a new one."
        problems.append(Problem("talos_render_stage", cause, remedy))
    templates = {}
    for node in nodes:
        with collecting(problems, node.name):
            templates[node] = load_template(node.settings, session.controller)
    inputs = ClusterInputs(settings.kube_proxy_mode, settings.kubernetes_version, settings.render_stage != "joined")
    configs = {}
    with collecting(problems):
        configs = session.renderer.render(inputs, dict.fromkeys(nodes, NodeInputs()), problems)
    for node, rendered in configs.items():
        for problem in problems_without_machine(node, rendered.config):
            # A running cluster may lack its second family, and nothing here tells whether this one runs.
            if isinstance(problem, SecondFamily):
                session.warn(problem.on(node.name))
            else:
                problems.append(problem.on(node.name))
    refuse_if_any(problems)

    renders = Renders(configs, list(_assumptions(session, inputs, configs)))
    for node in nodes:
        try:
            renders.userdata[node] = _userdata(session, node, templates[node], configs[node].config.text)
        except Refusal as refusal:
            renders.shortfalls[node.name] = str(refusal)
    return renders


def write_renders(session: Session, renders: Renders) -> dict[Path, bool]:
    """Write the files, and return for each whether it changed."""
    out = session.cluster.folder.out if session.check_mode else prepare_private(session.cluster.folder.out)
    contents = {out / "configs" / f"{node.name}.yaml": each.config.text for node, each in renders.configs.items()}
    contents |= {out / "userdata" / node.name: text for node, text in renders.userdata.items()}
    schematics = (each.image.to_register for each in renders.configs.values())
    contents |= {out / "schematics" / f"{each.id}.yaml": each.text for each in schematics if each and each != STOCK}
    # A machine must not boot from what an earlier run left.
    if not session.check_mode:
        for host in renders.shortfalls:
            (out / "userdata" / host).unlink(missing_ok=True)
    return {path: write_if_changed(path, text, check_mode=session.check_mode) for path, text in contents.items()}


def _userdata(session: Session, node: Node, template: tuple[Template, str] | None, config: str) -> str:
    if template is None:
        return config
    return render_userdata(
        *template,
        cluster_id=session.bundle.cluster_id,
        host=node.name,
        machine_config=config,
        requirements=node.settings.userdata_requirements,
    )


def _assumptions(session: Session, inputs: ClusterInputs, configs: Mapping[Node, Rendered]) -> Iterator[str]:
    settings = session.settings
    if not session.has_bundle:
        yield "there is no secrets bundle yet, so a throw-away one stood in"
    yield f"Kubernetes is at {inputs.kubernetes} and kube-proxy is {inputs.kube_proxy}, as the inventory says"
    if isinstance(release := session.network.release(session.cluster, inputs.kube_proxy, None), HelmRelease):
        inline = f"hold {release.name} {release.chart.version.bare} inline"
        holds = inline if inputs.inline_cni else "have no inline CNI"
        yield f"the stage is {settings.render_stage or 'bootstrap'}: control planes {holds}"
    if any(node.settings.schematic is None and not node.settings.installer_image for node in configs):
        yield "hosts without talos_schematic booted the stock image"
    if any(None in (node.settings.secure_boot, node.settings.platform) for node in configs):
        yield "hosts without talos_platform are metal, and those without talos_secure_boot do not use it"
    for schematic in {each.image.to_register.id for each in configs.values() if each.image.to_register} - {STOCK.id}:
        yield f"the Image Factory knows schematic {schematic}, which is in out/schematics/"
