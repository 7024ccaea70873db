"""The checks of a new rotation, which run before it stores or changes anything."""

from collections.abc import Iterator, Mapping

from ..._base.commands import HOST, command
from ..._base.errors import Problem, certain, collecting, name_some, refuse_if_any
from ..._base.yaml_text import dig
from ..._cluster.configure.plan import NodePlan, plan_nodes
from ..._cluster.disruption import guards
from ..._cluster.disruption.drain import pod_problems
from ..._cluster.disruption.drain_rules import full_name
from ..._cluster.disruption.holds import rotation_hold
from ..._cluster.endpoint.restarts import sole_server
from ..._cluster.endpoint.vip import vip_holders
from ..._cluster.etcd.backup import Store
from ..._cluster.etcd.reading import read_etcd
from ..._cluster.machines.boot_default import BootDefault
from ..._cluster.readiness import node_blockers
from ..._cluster.record.service import read_record
from ..._cluster.session import Session
from ..._cluster.state import ClusterState, observe_running
from ..._config import paths
from ..._config.compare import compare_with_live
from ..._config.patches.origins import origins_of
from ..._contracts.guard import Disruption
from ..._contracts.plan import Confirmation, Plan
from ..._engine.concurrency import unfinished_problem
from ..._inventory.cluster import Node
from ..._talos.bundle import PLACES, Bundle
from ..._talos.machine_config import MachineConfig
from . import bundle_files
from .credentials import CREDENTIALS, admits
from .edits import also_encrypted, edited, final_levels
from .objects import token_secrets
from .progress import Progress, Rotation
from .secrets import Bundles
from .steps import OVERLAPS, Pass, gaps, impossibilities, plan_steps


def propose(session: Session, request: list[str]) -> tuple[Rotation, dict[str, str], Plan]:
    """Return a new rotation, its gaps in service, and a plan with its notes, problems and confirmations."""
    state, plans = _survey(session)
    overlaps = all(plan.machine.version.series >= OVERLAPS for plan in plans.values())
    impossible = impossibilities(overlaps)
    secrets = [name for name in PLACES if (name in request or "all" in request) and name not in impossible]
    problems = [problem for name, problem in impossible.items() if name in request]
    if not secrets:
        refuse_if_any(problems)

    bundles = Bundles.replacing(session.bundle, fresh_bundle(session), secrets)
    nodes, passes = list(plans), plan_steps(secrets, overlaps)
    found_gaps = gaps(secrets, overlaps, any(_has_kubespan(certain(plan.machine.config)) for plan in plans.values()))
    endpoint = _endpoint_outages(session, secrets, passes, nodes)
    notes = [*(f"Gap in service, for {name}: {gap}." for name, gap in found_gaps.items()), *endpoint.notes]
    remedy = "Add -e talos_allow=downtime, or leave it out of talos_rotate."
    confirmations = [Confirmation.allowing("downtime", Problem(name, gap, remedy)) for name, gap in found_gaps.items()]
    if "service_account" in secrets and (holders := list(map(full_name, token_secrets(session.kubernetes)))):
        remedy = "Afterwards, give the new ones to whatever uses them outside the cluster."
        session.warn(Problem(name_some(holders), "the tokens in these Secrets are replaced", remedy))

    reboots = sum(len(pass_.nodes(nodes)) for pass_ in passes if pass_.way == "reboot")
    if hold := rotation_hold(session, state.record, reboots):
        problems.append(hold.problem("and a rotation should not be left half done"))
    problems += _health_problems(session, state, plans, passes)
    if "kubernetes_ca" in secrets:
        problems += (problem for guard in session.guards for problem in guard.kubernetes_ca_problems())
    problems += _trial_problems(session, secrets, nodes[0])
    problems += _config_problems(session, state, plans, bundles, passes)
    with collecting(problems):
        Store(session)
    with collecting(problems):
        bundle_files.BundleFiles(session, bundles)
    checks = Plan(problems=problems, confirmations=[*endpoint.confirmations, *confirmations], notes=notes)
    progress = Progress(request=request, bundles=bundles.fingerprint, overlaps=overlaps)
    progress.describe(bundles)
    return Rotation(session, bundles, nodes, progress), found_gaps, checks


def fresh_bundle(session: Session) -> Bundle:
    fresh = Bundle.parse(session.talosctl.generate_secrets(session.settings.config_contract), "the new bundle")
    session.redactor.learn(fresh.data)
    return fresh


def _survey(session: Session) -> tuple[ClusterState, dict[Node, NodePlan]]:
    state = observe_running(session, session.cluster.nodes)
    nodes = members(session)
    remedy = (
        f"Bring it back, with {command('reinstall', HOST)} if it is wiped, or retire it with {command('remove', HOST)}."
    )
    problems = [
        Problem("the node", "it would be locked out, since it does not answer as a member", remedy, (node.name,))
        for node in nodes
        if node not in state.machines or state.machines[node].is_new
    ]
    refuse_if_any(problems)
    return state, dict(plan_nodes(session, state, nodes).nodes)


def members(session: Session) -> list[Node]:
    record = read_record(session)
    return [
        node for node in session.cluster.nodes if (entry := record.node(node.name)) is None or entry.state != "removed"
    ]


def _has_kubespan(config: MachineConfig) -> bool:
    return bool(dig(config.section(("machine", "network", "kubespan"), "KubeSpanConfig"), "enabled"))


def _endpoint_outages(session: Session, secrets: list[str], passes: list[Pass], nodes: list[Node]) -> Plan:
    controlplanes = [node for node in nodes if node.is_controlplane]
    if sole := sole_server(session, controlplanes):
        occasions = ["restarts its API server" for pass_ in passes if pass_.restarts_api_servers]
        occasions += ["reboots" for pass_ in passes if pass_.way == "reboot"]
        notes = [sole.announcement(occasions)] if occasions else []
        return Plan(notes=notes, confirmations=sole.confirmations(occasions))
    has_signed_kubelets = session.settings.kubelet_serving_certs
    if "kubernetes_ca" in secrets and has_signed_kubelets and vip_holders(session.talos, controlplanes):
        note = (
            "The API endpoint will be down once, when the VIP's holder drops the old Kubernetes CA. Talos does not "
            "trust a kubelet's serving certificate from that CA, and cannot hand the VIP over without the kubelet."
        )
        return Plan(notes=[note])
    return Plan()


def _health_problems(
    session: Session, state: ClusterState, plans: Mapping[Node, NodePlan], passes: list[Pass]
) -> Iterator[Problem]:
    names = {node: plan.machine.node_name or "" for node, plan in plans.items()}
    rebooted = {node: names[node] for pass_ in passes if pass_.way == "reboot" for node in pass_.nodes(list(plans))}
    yield from filter(None, [unfinished_problem(state.record, [])])
    for blocker in node_blockers(session.kubernetes, list(names.values())):
        yield Problem("the cluster's health", blocker, "Repair the node first.")
    for node, plan in plans.items():
        if state.record.node(node.name) is None:
            yield Problem("the cluster record", "the node is not in it", f"Run {command('site')} first.", (node.name,))
        if plan.machine.staged:
            yield Problem(
                "its next boot", "it has another config staged", f"Run {command('site')} first.", (node.name,)
            )
        if plan.armed and node in rebooted:
            yield Problem("its next boot", str(plan.armed), plan.armed.remedy, (node.name,))
        if plan.boot_default is not BootDefault.RUNNING and node in rebooted:
            yield plan.boot_default.problem.on(node.name)
    if rebooted:
        yield from guards.problems_with(session, Disruption(rebooted, "upgrade", []))
    else:
        # Without a reboot no guard is concerned, but API servers are not restarted on an unhealthy etcd either.
        yield from (Problem("etcd", cause, "Repair it first.") for cause in read_etcd(session).health_problems())
    yield from pod_problems(session, rebooted)


def _trial_problems(session: Session, secrets: list[str], node: Node) -> Iterator[Problem]:
    """Try the present credentials. If one is refused, its successor would be too, and the pass would never end."""
    for part in (part for part in ("aggregator_ca", "service_account") if part in secrets):
        if not admits(session, session.bundle, node, part):
            cause = f"{node.name} refuses the present {CREDENTIALS[part]}, so no pass could be proven"
            yield Problem(part, cause, "Check the API server's extraArgs.")
    keeps_token = "kubernetes_ca" in secrets and "tokens" not in secrets
    if keeps_token and not admits(session, session.bundle, node, "bootstrap_token"):
        cause = f"every kubelet has to join anew, and {node.name} refuses the bootstrap token"
        yield Problem("kubernetes_ca", cause, "Add tokens to talos_rotate.")


def _config_problems(
    session: Session, state: ClusterState, plans: Mapping[Node, NodePlan], bundles: Bundles, passes: list[Pass]
) -> list[Problem]:
    """Check that each pass gives a valid config, and that the last one gives what site.yml would render."""
    problems: list[Problem] = []
    for node, plan in plans.items():
        if "secretbox" in bundles.secrets and (others := also_encrypted(certain(plan.machine.config), bundles.old)):
            cause = f"it also encrypts {name_some(others)}, and only Secrets would be encrypted anew"
            problems.append(Problem("secretbox", cause, "Leave it out of talos_rotate.", (node.name,)))
    node_inputs, levels = {node: state.inputs_of(node) for node in plans}, final_levels(bundles.secrets)
    running = {node: certain(plan.machine.config) for node, plan in plans.items()}
    renderer = session.renderer_for(bundles.new)
    for node, rendered in renderer.render(state.inputs, node_inputs, problems, running).items():
        rotated = edited(plans[node].rendered.config, bundles, levels)
        for difference in compare_with_live(session.talosctl_for(node, plans[node].machine), rotated, rendered.config):
            sources = [origin.source for origin in origins_of(difference.path, rendered.patches)]
            cause = "it would not follow the new bundle, so the next run of site would disagree with the node"
            subject = ": ".join([*sources, paths.show(difference.path)])
            remedy = "Take it out of the patch, or this secret out of talos_rotate."
            problems.append(Problem(subject, cause, remedy, (node.name,)))
    if problems:
        return problems
    for node in {node.role: node for node in plans}.values():
        config, talosctl = running[node], session.talosctl_for(node, plans[node].machine)
        # One that was installed by other means may lack what only an install needs.
        known = set(talosctl.validation_errors(config.text))
        for pass_ in (pass_ for pass_ in passes if pass_.levels and node.role in pass_.roles):
            config = edited(config, bundles, pass_.levels)
            for error in set(talosctl.validation_errors(config.text)) - known:
                remedy = f"If talosctl {talosctl.version} is older than the node, put the node's own on PATH."
                problems.append(Problem(f"the config of the step {pass_.name}", error, remedy, (node.name,)))
    return problems
