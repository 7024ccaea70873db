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


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_scenario_converges_is_idempotent_and_verifies(scenario, tmp_path):
    environment = {**Project(tmp_path).environment, "MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path / "molecule")}
    command = [BIN / "molecule", "test", "--scenario-name", scenario]
    result = subprocess.run(
        command, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr[-5000:]
    assert "The node serves, on the wanted versions" in result.stdout + result.stderr
    controller = "HelmRelease is Ready" if scenario == "single_node" else "Application is Synced and Healthy"
    results_of_task = (result.stdout + result.stderr).partition(controller)[2].partition("TASK [")[0]
    assert "ok: [" in results_of_task
