"""Replacing secrets of a running cluster, from wherever an earlier run has stopped. `steps.py` has the passes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ..._base.errors import Problem, Refusal, certain, refuse_if_any
from ..._cluster.bundles.check import FINGERPRINT
from ..._cluster.client_files import ensure_admin_files
from ..._cluster.etcd.backup import back_up
from ..._cluster.machines.connections import end_open_connections
from ..._cluster.record.journal import ROTATION, exclusive_operations, put
from ..._cluster.unknown_nodes import UnknownNode
from ..._contracts.plan import Plan, Step
from ..._engine.operation import Operation, Report
from ..._engine.rollout import hook_files, hook_problems, rollout, waves_to_pause_for
from ..._talos.bundle import PLACES, Bundle
from . import access, bundle_files, objects, passes, resuming
from .preflight import propose
from .progress import RUN_AGAIN, Rotation
from .proof import prove
from .steps import Pass, impossibilities

NOTHING_NAMED = Problem(
    "talos_rotate", "it must name the secrets to replace", f"Use all, or some of {', '.join(PLACES)}."
)
ENDING = "Try the old credentials, read every Secret, save another snapshot, and issue the client configs."


class Rotate(Operation):
    name = ROTATION
    credentials = "bundle"
    runs_during = (ROTATION,)
    needs_every_member = True
    takes_one_cluster = True
    # The rotation that was planned last.
    _rotation: Rotation | None = None

    def request(self) -> Plan:
        risk = "a rotation voids every credential that was made from the old secrets"
        return self.whole_cluster_request(risk, "a rotation concerns every node", self.session.cluster.nodes)

    def plan(self) -> Plan:
        """End what an earlier run has left. If this run asks for something else, a new rotation follows."""
        session, request = self.session, sorted(set[str](self.session.settings.rotate))
        self.returned.update(rotated=[], skipped_secrets={}, steps=[], gaps={})
        self.returned.update(finished=False, proof=[], old_bundle=None)
        refuse_if_any(bundle_files.storage_problems(session))
        at_hand = access.candidates(session)
        if recorded := access.read_recorded(session, at_hand):
            if ROTATION in recorded.journal:
                return self._plan_resumed(recorded.journal[ROTATION], at_hand, request)
            refuse_if_any(exclusive_operations(recorded.journal).values())
            if session.cluster.folder.is_rotating:
                return self._plan_leftover(access.current_bundle(session, recorded.fingerprint, at_hand), request)
        return self._plan_new(session.stored_bundles.own(), request)

    def _plan_passes(self, rotation: Rotation, first: Step, heading: str) -> Plan:
        self._describe(rotation)
        steps = [first, Step("", partial(_store_bundles, rotation))]
        for pass_ in rotation.passes_left:
            steps += (_keeping_files(rotation, pass_, step) for step in self._steps_of(rotation, pass_))
            steps.append(Step("", partial(_finish, rotation, pass_)))
        steps.append(Step(ENDING, partial(self._end, rotation)))
        return Plan(steps, list(_hook_problems(rotation)), heading=f"{heading} {', '.join(rotation.bundles.secrets)}")

    def _steps_of(self, rotation: Rotation, pass_: Pass) -> list[Step]:
        session, title, nodes = self.session, pass_.describe(rotation.nodes), pass_.nodes(rotation.nodes)
        if pass_.way != "reboot":
            return [Step(title, partial(_run_pass, rotation, pass_), nodes=nodes)]
        waves = partial(passes.nodes_to_reboot, rotation, pass_)
        reboots = rollout(self, title, waves, partial(passes.RotationWork, session, rotation=lambda: rotation))
        # While one task runs the whole rotation, both bundles are also in its memory. Only hooks need the playbook.
        pause = partial(waves_to_pause_for, session, waves) if hook_files(session) else lambda: None
        staging = Step("", partial(passes.stage_token, rotation, pass_))
        has_workers = any(not node.is_controlplane for node in rotation.nodes)
        if "trustd_token" in pass_.levels and has_workers and not rotation.progress.staged:
            # A worker that boots with the new token has no API until a control plane has been rebooted with it.
            staging = replace(staging, in_window="the rotation's reboot of every node")
        return [staging, replace(reboots, nodes=nodes, waves=pause)]

    def _plan_new(self, bundle: Bundle, request: list[str]) -> Plan:
        if not request:
            raise Refusal(NOTHING_NAMED)
        self.session.use_bundle(bundle)
        rotation, self.returned["gaps"], checks = propose(self.session, request)
        title = "Save a snapshot of etcd, and store the new bundle beside the old one."
        plan = self._plan_passes(rotation, Step(title, partial(_save_snapshot, rotation)), "Rotating")
        return replace(checks, steps=plan.steps, problems=[*checks.problems, *plan.problems], heading=plan.heading)

    def _plan_resumed(self, saved: dict[str, Any], at_hand: list[Bundle], request: list[str]) -> Plan:
        rotation = resuming.resume(self.session, saved, at_hand)
        first = Step("", partial(resuming.take_over, rotation, saved))
        if not rotation.progress.is_abandoned:
            return self._plan_passes(rotation, first, "Going on with the rotation of")
        plan = self._plan_passes(rotation, first, "Abandoning the rotation of")
        following = [Step.replan(partial(self._plan_new, rotation.bundles.new, request))] if request else []
        return replace(plan, steps=[*plan.steps, *following])

    def _plan_leftover(self, current: Bundle, request: list[str]) -> Plan:
        """The folder has the bundles of a rotation, and the cluster has none that is unfinished."""
        session, stored, ended_as = self.session, bundle_files.read_bundles(self.session), None
        session.use_bundle(current)
        if stored and current.fingerprint == stored.old.fingerprint:
            # No node has the new secrets. The stored bundles still say what was asked for.
            return self._plan_new(current, request or sorted(stored.secrets))
        if stored and current.fingerprint == stored.new.fingerprint:
            ended_as = bundle_files.ending_request(session)
            if ended_as is None and FINGERPRINT not in session.records.annotations():
                # Format 1 stored neither the fingerprint nor the request.
                ended_as = ["all"] if "all" in request else sorted(stored.secrets)
            rotation = resuming.finished_rotation(session, stored, ended_as or [])
            self._describe(rotation)
            note = f"the nodes have finished the rotation of {', '.join(stored.secrets)}"
            steps = [Step(ENDING, partial(self._end, rotation))]
        else:
            note = f"the rotation in {session.cluster.folder.outgoing.root} was finished from another folder"
            steps = [Step("Set its files aside.", partial(self._set_aside, current), needs_lease=False)]
        # Only the rerun of a command that failed at its very end has nothing more to rotate.
        if request not in ([], ended_as):
            steps.append(Step.check(partial(self._plan_new, current, request)))
        return Plan(steps, heading="Rotation", notes=[note])

    def unknown_node_problem(self, unknown: UnknownNode) -> Problem:
        remedy = resuming.PUT_BACK if self._rotation and self._rotation.is_resumed else unknown.remedy
        return Problem(unknown.node_name, "the inventory lacks this member, so it would be locked out", remedy)

    def result(self, report: Report) -> dict[str, Any]:
        if not report.is_finished:
            self.session.warn(_unfinished_problem(certain(self._rotation)))
        return self.returned

    def _describe(self, rotation: Rotation) -> None:
        self._rotation, secrets = rotation, rotation.bundles.secrets
        self.returned.update(steps=[each.describe(rotation.nodes) for each in rotation.passes_left], finished=False)
        if rotation.progress.is_abandoned:
            return
        self.returned["rotated"] = [name for name in PLACES if name in (*self.returned["rotated"], *secrets)]
        for name, problem in impossibilities(overlaps=False).items():
            if "all" in rotation.progress.request and name not in secrets:
                self.returned["skipped_secrets"][name] = problem.cause
                self.session.warn(replace(problem, cause=f"it is not rotated, since {problem.cause}"))

    def _set_aside(self, current: Bundle) -> None:
        bundle_files.replace_own_files(self.session, current)
        bundle_files.set_aside(self.session)
        ensure_admin_files(self.session)
        self.returned["finished"] = True

    def _end(self, rotation: Rotation) -> None:
        session, progress, files, new = self.session, rotation.progress, rotation.files, rotation.bundles.new
        try:
            proof = prove(rotation)
            files.keep(is_switched=True)
            files.save_request([] if progress.is_abandoned else progress.request)
            # The journal's entry goes before the snapshot, or restoring that would bring the rotation back.
            session.records.update(lambda record: put(record.journal, ROTATION, None), {FINGERPRINT: new.fingerprint})
            back_up(session)
        finally:
            files.keep(is_switched=True)
        old_file = files.retire()
        self.returned.update(finished=True, proof=proof)
        session.use_bundle(new)
        ensure_admin_files(session)
        if progress.is_abandoned:
            cause = "it was abandoned, so the secrets that it was to replace are still valid"
            session.warn(Problem("the rotation", cause))
            return
        self.returned["old_bundle"] = old_file and str(old_file)
        needed = old_file or "the old bundle, so look for it in your backups if you may have to restore one"
        kept = f"Back up {session.cluster.folder.secrets}, and hand it on. Older snapshots need {needed}."
        session.say("\n".join([*proof, kept]))


def _unfinished_problem(rotation: Rotation) -> Problem:
    cause, remedy = "it is unfinished, and the old secrets may still be accepted", RUN_AGAIN
    stopped_in = rotation.passes_left[0]
    if stopped_in.name == "reboot" and "restart pods" in rotation.progress.finished:
        cause += ". Pods that have not restarted since it began may be without the Kubernetes API"
    if "trustd_token" in stopped_in.levels:
        remedy += " Run it within 12 hours, or a worker may need a power cycle to answer."
    return Problem("the rotation", cause, remedy)


def _hook_problems(rotation: Rotation) -> Iterator[Problem]:
    if not any(each.way == "reboot" for each in rotation.passes_left):
        return
    yield from hook_problems(rotation.session)
    # The tasks between the hooks read both bundles from the folder, where a partly lost one is not stored.
    if rotation.bundles.old.is_partial:
        for name in hook_files(rotation.session):
            cause = "without its lost bundle, the rotation reboots nodes without these tasks"
            yield Problem(name, cause, f"If it may, add -e {name}= to this run.")


def _save_snapshot(rotation: Rotation) -> None:
    session, bundles = rotation.session, rotation.bundles
    # Another rotation may have begun, since the plan was made before this run had the Lease.
    refuse_if_any(exclusive_operations(session.records.journal()).values())
    back_up(session, "before-rotation")
    session.use_bundle(bundles.old, [bundles.old, bundles.new])


def _store_bundles(rotation: Rotation) -> None:
    rotation.files.keep(is_switched=rotation.is_switched)
    rotation.save()
    ensure_admin_files(rotation.session)
    # An interrupted run may have left a kubelet waiting.
    objects.approve_serving_certificates(rotation)


def _keeping_files(rotation: Rotation, pass_: Pass, step: Step) -> Step:
    """Git may revert or delete a bundle's file during the step, so the files are put back after it."""

    def apply() -> None:
        try:
            step.apply()
        finally:
            rotation.files.keep(is_switched=rotation.is_switched or pass_.way == "switch")

    return replace(step, apply=apply)


def _run_pass(rotation: Rotation, pass_: Pass) -> None:
    ways: dict[str, Callable[[], object]] = {
        "live": lambda: passes.change_live(rotation, pass_),
        "at once": lambda: passes.change_at_once(rotation, pass_),
        "switch": lambda: _switch(rotation),
        "rewrite": lambda: objects.rewrite_secrets(rotation),
        "restart pods": lambda: objects.restart_pods(rotation),
        "disconnect": lambda: end_open_connections(rotation.session, rotation.nodes, left=RUN_AGAIN),
        "forget": lambda: objects.forget_old_secrets(rotation),
    }
    ways[pass_.way]()


def _switch(rotation: Rotation) -> None:
    rotation.files.keep(is_switched=True)
    rotation.session.use_bundle(rotation.bundles.new, [rotation.bundles.old, rotation.bundles.new])
    ensure_admin_files(rotation.session)


def _finish(rotation: Rotation, pass_: Pass) -> None:
    rotation.finish(pass_)
    objects.approve_serving_certificates(rotation)
