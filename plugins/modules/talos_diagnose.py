# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_diagnose
short_description: Say what is wrong with each cluster, why, and what to run next
description:
  - Prints the causes that it finds, most basic first, each with its evidence, its symptoms and the next command. A
    healthy cluster gets one line. It writes the same to C(out/diagnosis.json) in the cluster folder, except in
    check mode.
  - It examines the hosts of the play and all control planes. It works while the Kubernetes API is down and nodes are
    missing, takes no lock, and writes nothing to the cluster.
  - A reader's C(talos_talosconfig) and C(talos_kubeconfig) are enough. It then names what they may not read.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.nodes]
options:
  fail_on_unhealthy:
    description:
      - Fail if a cluster has a problem. A warning is none, and neither is a subject that the credentials may not read.
    type: bool
    default: false
  support_file:
    description:
      - Also write an archive for a public bug report to this file, with mode 0600. It is a zip file if the name ends in
        C(.zip), and else a gzipped tar file. It replaces only an earlier archive. By default C(talos_support_file).
    type: path
"""

EXAMPLES = r"""
- name: Diagnose the clusters
  bronze.talos.talos_diagnose:
  run_once: true
  register: diagnosis

- name: Require that etcd has room
  ansible.builtin.assert:
    that: "'etcd-no-space' not in diagnosis.clusters[talos_cluster_name].findings | map(attribute='code')"
"""

RETURN = r"""
clusters:
  description:
    - For each cluster by name, the content of its C(diagnosis.json).
    - C(healthy) is true if it has no problem and everything could be read. C(unread) has each subject that could not.
    - Each of its C(findings) has C(code), C(layer), C(severity), C(hosts), C(cause), C(evidence), C(next) and
      C(symptoms).
  type: dict
  returned: always
errors:
  description: For each cluster that could not be diagnosed at all, as for a wrong variable, the reason.
  type: dict
  returned: always
support_files:
  description: The archives that were written, or in check mode would be.
  type: list
  elements: path
  returned: always
"""

from ..module_utils._cluster.context import Context, Params, Result, Scope
from ..module_utils._cluster.diagnosis.diagnose import Diagnosis, diagnose
from ..module_utils._cluster.diagnosis.report import as_text, save
from ..module_utils._cluster.each_cluster import each_session
from ..module_utils._cluster.fleet.summary import Row, say_summary
from ..module_utils._cluster.session import Session
from ..module_utils._jobs.support.archive import write_support_files
from ..module_utils._presets.registry import REPORTED

SCOPE: Scope = "play"
OPTION_VARIABLES = {"support_file": "talos_support_file"}


def run(params: Params, context: Context) -> Result:
    context.require_hosts("nodes", params["nodes"] or ())
    sessions = {}

    def examine(session: Session) -> Diagnosis:
        sessions[session.cluster.name] = session
        diagnosis = diagnose(session, context.targets(session, params["nodes"] or None))
        context.controller.say(as_text(diagnosis))
        save(session, diagnosis)
        return diagnosis

    outcomes = each_session(context, examine)
    result: Result = {"clusters": {name: each.as_result() for name, each in outcomes.results.items()}}
    problems = [f"{name}: {finding.headline}" for name, each in outcomes.results.items() for finding in each.problems]
    if problems and params["fail_on_unhealthy"]:
        result |= {"failed": True, "msg": "\n- ".join(["Not healthy:", *problems])}
    result |= write_support_files(context, sessions, outcomes, REPORTED)
    say_summary(context, outcomes, _summary_row)
    return outcomes.finish(result)


def _summary_row(diagnosis: Diagnosis) -> Row:
    problems = diagnosis.problems
    return {
        "result": "NOT healthy" if problems else "healthy",
        "problems": len(problems),
        "warnings": len(diagnosis.findings) - len(problems),
        "unread": len(diagnosis.unread),
        "first_cause": problems[0].code if problems else None,
    }
