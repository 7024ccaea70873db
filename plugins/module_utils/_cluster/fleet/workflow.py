"""A fleet as an AWX workflow, with a job for each cluster.

A job that a window or a pause has ended succeeds, so AWX starts the next one. It passes that job the artifacts of the
earlier ones as extra variables, and the latest of each name counts.
"""

from collections.abc import Mapping, Sequence

from ..._base.errors import Problem, Refusal
from ..._base.yaml_text import dig
from ..context import Context
from ..left_over import leave_for_later
from ..session import Session

ARTIFACT = "bronze_talos_result"


def may_begin(context: Context, sessions: Sequence[Session]) -> bool:
    """Return whether the previous job has finished `talos_after_cluster`. If not, leave all work for a later run."""
    for earlier in dict.fromkeys(each.settings.after_cluster for each in sessions if each.settings.after_cluster):
        if not _is_finished(context, earlier):
            context.controller.say(f"The previous job has not finished cluster {earlier}, so this job does not begin.")
            leave_to_next_run(sessions)
            return False
    return True


def leave_to_next_run(sessions: Sequence[Session]) -> None:
    for session in sessions:
        leave_for_later(session, "fleet", "all of its work")


def _is_finished(context: Context, cluster: str) -> bool:
    result = context.variables.get(ARTIFACT)
    if not isinstance(result, Mapping) or not dig(result, "clusters", cluster):
        cause = f"this job has no artifact {ARTIFACT} that tells of cluster {cluster}"
        raise Refusal(Problem("talos_after_cluster", cause, "Launch the whole workflow, or remove the variable."))
    if result.get("check_mode") and not context.check_mode:
        cause = f"the job for cluster {cluster} was only a check, and this one is not"
        raise Refusal(Problem("talos_after_cluster", cause, "Give both jobs the same job type."))
    # A finish hook can fail a job whose cluster has succeeded.
    return bool(result.get("outcome") == dig(result, "clusters", cluster, "outcome") == "succeeded")
