# Copyright: the bronze.talos maintainers
# GNU General Public License v3.0+ (see COPYING)

DOCUMENTATION = r"""
module: talos_backup_summary
short_description: Print one table for the backups of all clusters
description:
  - It asks no node, and prints nothing for a single cluster.
  - Run it once for the play.
extends_documentation_fragment: [bronze.talos._common, bronze.talos._common.internal]
options:
  clusters:
    description: The clusters' names.
    type: list
    elements: str
    required: true
  saved:
    description: For each of them, the result of M(bronze.talos.talos_backup), which is empty if that did not run.
    type: list
    elements: dict
    required: true
  verified:
    description: The same for M(bronze.talos.talos_verify_snapshot).
    type: list
    elements: dict
    required: true
  failed:
    description: For each of them, whether anything has failed. C(talos_after_backup_tasks) may, after a good snapshot.
    type: list
    elements: bool
"""

EXAMPLES = r"""
- name: Show both clusters' backups
  bronze.talos.talos_backup_summary:
    clusters: [staging, prod]
    saved: ["{{ staging_backup }}", "{{ prod_backup }}"]
    verified: [{}, {}]
  run_once: true
"""

RETURN = r"""
rows:
  description: Each cluster's row, by its name.
  type: dict
  returned: success
"""

from pathlib import Path

from ..module_utils._cluster.context import Context, Params, Result
from ..module_utils._cluster.fleet.summary import Row, say_rows


def run(params: Params, context: Context) -> Result:
    failures = params["failed"] or [False] * len(params["clusters"])
    results = zip(params["clusters"], params["saved"], params["verified"], failures, strict=True)
    rows = {name: _row(saved, verified, failed, context.check_mode) for name, saved, verified, failed in results}
    say_rows(context, rows)
    return {"rows": rows}


def _row(saved: Result, verified: Result, has_failed: bool, check_mode: bool) -> Row:
    if saved.get("path") and not saved.get("failed"):
        result = "would be saved" if check_mode else "saved"
        return {"result": "saved, but its hook failed" if has_failed else result, "snapshot": Path(saved["path"]).name}
    if verified.get("path") and not verified.get("failed"):
        return {"result": "verified", "snapshot": Path(verified["path"]).name}
    return {"result": "failed"}
