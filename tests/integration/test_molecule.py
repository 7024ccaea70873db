import subprocess

import pytest

from support.lab import BIN
from support.paths import ROOT
from support.project import Project

pytestmark = pytest.mark.long

# `make test` runs the cheapest scenario, which proves that molecule works.
SCENARIOS = [
    pytest.param(name, marks=[] if name == "single_node" else [pytest.mark.extended])
    for name in sorted(path.parent.name for path in ROOT.glob("molecule/*/molecule.yml"))
]
# The task of verify.yml that must have run. The scenario `upgrade` has no GitOps controller.
GITOPS_CHECKS = {"default": "Application is Synced and Healthy", "single_node": "HelmRelease is Ready", "upgrade": None}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_scenario_converges_is_idempotent_and_verifies(scenario, tmp_path):
    environment = {**Project(tmp_path).environment, "MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path / "molecule")}
    command = [BIN / "molecule", "test", "--scenario-name", scenario]
    result = subprocess.run(
        command, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr[-5000:]
    assert "The node serves, on the wanted versions" in result.stdout + result.stderr
    if task := GITOPS_CHECKS[scenario]:
        results_of_task = (result.stdout + result.stderr).partition(task)[2].partition("TASK [")[0]
        assert "ok: [" in results_of_task
