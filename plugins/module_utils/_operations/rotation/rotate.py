"""Replacing secrets of a running cluster, from wherever an earlier run has stopped. `steps.py` has the passes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ..._base.errors import Problem, Refusal, refuse_if_any
from ..._cluster.bundles.check import FINGERPRINT, read_configs
from ..._cluster.client_files import ensure_admin_files
from ..._cluster.etcd.backup import back_up
from ..._cluster.machines.connections import end_open_connections
from ..._cluster.record.journal import ROTATION, exclusive_operations, put
from ..._cluster.record.maintenance import read_maintenance
from ..._cluster.session import Session
from ..._cluster.unknown_nodes import UnknownNode
from ..._contracts.plan import Deferred, Plan, Step, Waves
from ..._engine.operation import Operation, Report
from ..._engine.rollout import hook_files, hook_problems, rollout
from ..._talos.bundle import PLACES, Bundle
from . import access, bundle_files, objects, passes, resuming
from .bundle_files import BundleFiles
from .preflight import members, propose
from .progress import RUN_AGAIN, Progress, Rotation
from .proof import prove
from .secrets import Bundles
from .steps import Pass, impossibilities, plan_steps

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

    def request(self) -> Plan:
        risk = "a rotation voids every credential that was made from the old secrets"
        return self.whole_cluster_request(risk, "a rotation concerns every node", self.session.cluster.nodes)

    def plan(self) -> Plan:
        """What an earlier run has left is ended first. If this run asks for something else, a new rotation follows."""
        session = self.session
        self._request: list[str] = sorted(set(session.settings.rotate))
        self._result: dict[str, Any] = {"rotated": [], "skipped_secrets": {}, "steps": [], "gaps": {}, "proof": []}
        self._result |= {"finished": False, "old_bundle": None}
        self._is_resumed = False
        refuse_if_any(bundle_files.storage_problems(session))
        at_hand = access.candidates(session)
        recorded = access.read_recorded(session, at_hand)
        if recorded and ROTATION in recorded.journal:
            return self._resume(recorded.journal[ROTATION], at_hand)
        if recorded:
            refuse_if_any(exclusive_operations(recorded.journal).values())
        if recorded and session.cluster.folder.is_rotating:
            return self._after_leftover(recorded.fingerprint, at_hand)
        return self._begin(session.stored_bundles.own(), self._request)

    def unknown_node_problem(self, unknown: UnknownNode) -> Problem:
        remedy = resuming.PUT_BACK if self._is_resumed else unknown.remedy
        return Problem(unknown.node_name, "the inventory lacks this member, so it would be locked out", remedy)

    def result(self, report: Report) -> dict[str, Any]:
        if not report.is_finished:
            self._warn_of_pause()
        return self._result

    def _begin(self, bundle: Bundle, request: list[str]) -> Plan:
        session = self.session
        if not request:
            raise Refusal(NOTHING_NAMED)
        session.use_bundle(bundle)
        proposal = propose(session, request)
        bundles = proposal.bundles
        progress = Progress(request=request, bundles=bundles.fingerprint, overlaps=proposal.overlaps)
        progress.describe(bundles)
        self._result["gaps"] = dict(proposal.gaps)

        def save_snapshot() -> None:
            # The plan was made before this run had the Lease.
            refuse_if_any(exclusive_operations(session.records.journal()).values())
            back_up(session, "before-rotation")
            session.use_bundle(bundles.old, [bundles.old, bundles.new])

        first = Step("Save a snapshot of etcd, and store the new bundle beside the old one.", save_snapshot)
        plan = self._plan_passes(Rotation(session, bundles, proposal.nodes, progress), first, "Rotating")
        checks = proposal.checks
        return replace(
            plan, problems=[*checks.problems, *plan.problems], confirmations=checks.confirmations, notes=checks.notes
        )

    def _resume(self, saved: dict[str, Any], at_hand: list[Bundle]) -> Plan:
        self._is_resumed = True
        rotation = resuming.resume(self.session, saved, at_hand)
        is_abandoned = rotation.progress.is_abandoned
        heading = "Abandoning the rotation of" if is_abandoned else "Going on with the rotation of"
        plan = self._plan_passes(rotation, Step("", partial(resuming.take_over, rotation, saved)), heading)
        if is_abandoned and self._request:
            return replace(
                plan, steps=[*plan.steps, Step.replan(partial(self._begin, rotation.bundles.new, self._request))]
            )
        return plan

    def _plan_passes(self, rotation: Rotation, first: Step, heading: str) -> Plan:
        self._describe(rotation)
        # Making this checks that the bundles can be stored, which a new rotation reports among its other problems.
        files = cache(partial(BundleFiles, self.session, rotation.bundles))
        steps = [first, Step("", lambda: _start(rotation, files()))]
        for each in rotation.steps_left:
            steps += self._pass(rotation, files, each)
        steps.append(Step(ENDING, lambda: self._end(rotation, files())))
        reboots = any(each.way == "reboot" for each in rotation.steps_left)
        problems = list(hook_problems(self.session)) if reboots else []
        return Plan(steps, problems, heading=f"{heading} {', '.join(rotation.bundles.secrets)}")

    def _pass(self, rotation: Rotation, files: Callable[[], BundleFiles], each: Pass) -> list[Step]:
        def keeping_files(step: Step) -> Step:
            def apply() -> None:
                try:
                    step.apply()
                finally:
                    # Git may have reverted or deleted a file during the step.
                    files().keep(is_switched=rotation.is_switched or each.way == "switch")

            return replace(step, apply=apply)

        def finish() -> None:
            rotation.finish(each.name)
            objects.approve_serving_certificates(rotation)

        title = each.describe(rotation.nodes)
        if each.way != "reboot":
            return [keeping_files(Step(title, lambda: _take(rotation, files(), each))), Step("", finish)]
        waves = partial(passes.nodes_to_reboot, rotation, each)
        # While one task runs the whole rotation, both bundles are also in its memory. Only hooks need the playbook.
        work = partial(passes.RotationWork, self.session, rotation=lambda: rotation)
        reboots = rollout(self, title, waves, work, may_defer=bool(hook_files(self.session)))
        return [
            keeping_files(Step("", partial(passes.stage_token, rotation, each))),
            Step.replan(partial(self._reboots_left, keeping_files(reboots), waves), title),
            Step("", partial(self._require_rebooted, waves)),
            Step("", finish),
        ]

    def _reboots_left(self, reboots: Step, waves: Callable[[], Waves]) -> Plan:
        """After the window, only a node whose maintenance was interrupted is attended to."""
        left = [node for wave in waves() for node in wave]
        if not left:
            return Plan()
        is_interrupted = any(read_maintenance(self.session.records, node) for node in left[:1])
        return Plan([reboots if is_interrupted else replace(reboots, in_window=left[0].name)])

    def _require_rebooted(self, waves: Callable[[], Waves]) -> None:
        if waves():
            raise Deferred

    def _after_leftover(self, fingerprint: str | None, at_hand: list[Bundle]) -> Plan:
        """The folder has the bundles of a rotation, and the cluster has none that is unfinished."""
        session = self.session
        current, stored = _clusters_bundle(session, fingerprint, at_hand), bundle_files.read_bundles(session)
        session.use_bundle(current)
        if stored and current.fingerprint == stored.old.fingerprint:
            # No node has the new secrets. The stored bundles still say what was asked for.
            return self._begin(current, self._request or sorted(stored.secrets))
        ended_as = None
        if stored and current.fingerprint == stored.new.fingerprint:
            ended_as = bundle_files.ending_request(session)
            note = f"the nodes have finished the rotation of {', '.join(stored.secrets)}"
            steps = [self._plan_ending(stored, ended_as or [])]
        else:
            note = f"the rotation in {session.cluster.folder.outgoing.root} was finished from another folder"
            steps = [Step("Set its files aside.", partial(self._set_aside, current), needs_lease=False)]
        # Only the rerun of a command that failed at its very end has nothing more to rotate.
        if self._request not in ([], ended_as):
            steps.append(Step.check(partial(self._begin, current, self._request)))
        return Plan(steps, heading="Rotation", notes=[note])

    def _plan_ending(self, bundles: Bundles, request: list[str]) -> Step:
        session = self.session
        finished = [step.name for step in plan_steps(bundles.secrets, overlaps=True)]
        progress = Progress(request=request, bundles=bundles.fingerprint, overlaps=True, finished=finished)
        session.use_bundle(bundles.new, [bundles.old, bundles.new])
        rotation = Rotation(session, bundles, resuming.without_dead_machines(session, members(session)), progress)
        self._describe(rotation)
        return Step(ENDING, lambda: self._end(rotation, BundleFiles(session, bundles)))

    def _set_aside(self, current: Bundle) -> None:
        bundle_files.replace_own_files(self.session, current)
        bundle_files.set_aside(self.session)
        ensure_admin_files(self.session)
        self._result["finished"] = True

    def _describe(self, rotation: Rotation) -> None:
        self._rotation, secrets = rotation, rotation.bundles.secrets
        self._result |= {"steps": [step.describe(rotation.nodes) for step in rotation.steps_left], "finished": False}
        if rotation.progress.is_abandoned:
            return
        self._result["rotated"] = [name for name in PLACES if name in (*self._result["rotated"], *secrets)]
        for name, problem in impossibilities(overlaps=False).items():
            if "all" in rotation.progress.request and name not in secrets:
                self._result["skipped_secrets"][name] = problem.cause
                self.session.warn(Problem(problem.subject, f"it is not rotated, since {problem.cause}", problem.remedy))

    def _warn_of_pause(self) -> None:
        cause, remedy = "it is unfinished, and the old secrets may still be accepted", RUN_AGAIN
        if "trustd_token" in self._rotation.steps_left[0].levels:
            remedy += " Run it within 12 hours, or a worker may need a power cycle to answer."
        self.session.warn(Problem("the rotation", cause, remedy))

    def _end(self, rotation: Rotation, files: BundleFiles) -> None:
        session, progress, new = self.session, rotation.progress, rotation.bundles.new
        try:
            proof = self._result["proof"] = prove(rotation)
            files.keep(is_switched=True)
            files.save_request([] if progress.is_abandoned else progress.request)
            # Before the snapshot, or a restore of that would bring the rotation back.
            session.records.update(lambda record: put(record.journal, ROTATION, None), {FINGERPRINT: new.fingerprint})
            back_up(session)
        finally:
            files.keep(is_switched=True)
        old_file, self._result["finished"] = files.retire(), True
        session.use_bundle(new)
        ensure_admin_files(session)
        if progress.is_abandoned:
            session.warn(
                Problem("the rotation", "it was abandoned, so the secrets that it was to replace are still valid")
            )
            return
        self._result["old_bundle"] = old_file and str(old_file)
        needed = old_file or "the old bundle, so look for it in your backups if you may have to restore one"
        kept = f"Back up {session.cluster.folder.secrets}, and hand it on. Older snapshots need {needed}."
        session.say("\n".join([*proof, kept]))


def _start(rotation: Rotation, files: BundleFiles) -> None:
    files.keep(is_switched=rotation.is_switched)
    rotation.save()
    ensure_admin_files(rotation.session)
    # An interrupted run may have left a kubelet waiting.
    objects.approve_serving_certificates(rotation)


def _take(rotation: Rotation, files: BundleFiles, step: Pass) -> None:
    ways: dict[str, Callable[[], object]] = {
        "live": lambda: passes.change_live(rotation, step),
        "at once": lambda: passes.change_at_once(rotation, step),
        "switch": lambda: _switch(rotation, files),
        "rewrite": lambda: objects.rewrite_secrets(rotation),
        "restart pods": lambda: objects.restart_pods(rotation),
        "disconnect": lambda: end_open_connections(rotation.session, rotation.nodes, left=RUN_AGAIN),
        "forget": lambda: objects.forget_old_secrets(rotation),
    }
    ways[step.way]()


def _switch(rotation: Rotation, files: BundleFiles) -> None:
    session, bundles = rotation.session, rotation.bundles
    files.keep(is_switched=True)
    session.use_bundle(bundles.new, [bundles.old, bundles.new])
    ensure_admin_files(session)


def _clusters_bundle(session: Session, fingerprint: str | None, at_hand: list[Bundle]) -> Bundle:
    configs = read_configs(session.talos, session.cluster.controlplanes)
    for bundle in at_hand:
        session.use_bundle(bundle, at_hand)
        configs = configs or read_configs(session.talos, session.cluster.controlplanes)
    if not (configs or fingerprint):
        cause = "no control plane accepts any of the bundles in this folder, so they are older than the cluster's"
        raise Refusal(Problem(str(session.cluster.folder.root), cause, "Get the new bundle from whoever made it."))
    problems = {bundle.fingerprint: session.bundle_check.problem(bundle, fingerprint, configs) for bundle in at_hand}
    for bundle in at_hand:
        if not problems[bundle.fingerprint]:
            return bundle
    raise Refusal(next(filter(None, problems.values())))
