import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from conformance.options import STEPS
from support.lab import Lab, wait_until
from support.paths import ROOT
from support.project import Project, Run

pytestmark = [pytest.mark.long, pytest.mark.extended]


def conformance(project, out, **variables):
    command = ["make", "conformance", f"OUT={out}", *(f"{name}={value}" for name, value in variables.items())]
    result = subprocess.run(
        command, cwd=ROOT, env=project.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    return Run(result.returncode, result.stdout + result.stderr)


def table(out):
    """The cells of each step's row: its result, its time, both gaps and its note."""
    lines = [line for line in (out / "report.md").read_text().splitlines() if line.startswith("|")][2:]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return {row[0]: row[1:] for row in rows}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Containers:
    """Runs the workload's code as a local process for each of its pods, which the lab's kubelets do not."""

    def __init__(self, lab, out):
        self.lab, self.out, self.processes = lab, out, {}

    def follow(self):
        if not self.lab.kubeconfig.exists():
            return
        query = "jsonpath={.items[?(@.status.phase=='Running')].metadata.name}"
        pods = self.lab.kubectl("get", "pods", "--namespace", "conformance", "--output", query, check=False).split()
        for pod in set(pods) - set(self.processes):
            self.processes[pod] = self.start(pod)
        for pod in set(self.processes) - set(pods) if pods else ():
            self.processes[pod].terminate()

    def start(self, pod):
        root = self.out.parent / pod
        (root / "probes").mkdir(parents=True)
        for name, text in self.lab.get("configmap", "code", "conformance")["data"].items():
            (root / "probes" / name).write_text(text)
        (root / "namespace").write_text("conformance")
        (root / "ca.crt").write_text(self.lab.get("configmap", "kube-root-ca.crt", "conformance")["data"]["ca.crt"])
        (root / "token").write_text(self.lab.kubectl("create", "token", "probe", "--namespace", "conformance"))
        server = self.lab.kubectl("config", "view", "--output", "jsonpath={.clusters[0].cluster.server}")
        host, port = server.removeprefix("https://").split(":")
        variables = {"POD_NAME": pod, "KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
        program = "import pathlib, probes.agent; probes.agent.main(pathlib.Path())"
        # -S leaves only the standard library, as in the image.
        return subprocess.Popen([sys.executable, "-S", "-c", program], cwd=root, env=os.environ | variables)

    @contextmanager
    def running(self):
        stopped = threading.Event()

        def loop():
            while not stopped.wait(1):
                self.follow()

        with ThreadPoolExecutor() as pool:
            following = pool.submit(loop)
            try:
                yield self
            finally:
                stopped.set()
                following.exception()
                for process in self.processes.values():
                    process.kill()
                    process.wait()
        following.result()


def test_nothing_is_written_without_consent_or_while_a_machine_is_not_blank(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=1, no_storage=True, in_memory=False) as lab:
        project = Project(tmp_path)
        project.set(talos_gitops="none", talos_wait_timeout=120)
        refused = conformance(project, tmp_path / "first", INVENTORY=lab.inventory, STEPS="site")
        assert refused.says("To consent, name the cluster: CONFIRM=lab").code
        assert lab.writes() == []

        project.run("site", "--limit", "cp1")
        writes, own = lab.writes(), files(lab.cluster_dir)
        refused = conformance(project, tmp_path / "second", INVENTORY=lab.inventory, CONFIRM="lab", STEPS="site")
        assert refused.says("Every machine must be in maintenance mode", "- cp1 (").code
        assert "- w1" not in refused.text
        assert (lab.writes(), files(lab.cluster_dir)) == (writes, own)


def test_a_gap_in_one_pod_fails_the_run_at_its_end_and_the_users_files_are_not_used(tmp_path):
    out = tmp_path / "run {{ 1 }}"
    with Lab(tmp_path / "my project", controlplanes=1, workers=1, no_storage=True, in_memory=False) as lab:
        project = Project(lab.directory)
        project.set(talos_gitops="none")
        project.run("secrets")
        project.write("group_patches/all/label.yaml", "machine: {nodeLabels: {from: my-patch}}")
        backups = lab.directory / "backups"
        project.set(
            talos_backup_dir=str(backups),
            talos_secrets="{{ lookup('file', inventory_dir ~ '/clusters/lab/secrets.yaml') }}",
        )
        own = files(lab.cluster_dir)

        with Containers(lab, out).running() as containers, ThreadPoolExecutor() as pool:
            run = pool.submit(conformance, project, out, INVENTORY=lab.inventory, CONFIRM="lab", STEPS="backup")

            def wait_for_log(text):
                log = out / "run.log"
                wait_until(lambda: run.done() or (log.exists() and text in log.read_text()), text, 900)
                assert not run.done(), run.result().output

            wait_for_log("$ backup --check")
            assert lab.get("node", "w1")["metadata"]["labels"]["from"] == "my-patch"
            pod, process = next(iter(containers.processes.items()))
            process.send_signal(signal.SIGSTOP)
            threading.Event().wait(8)
            process.send_signal(signal.SIGCONT)
            result = run.result()

        assert result.says(f"(pod {pod}), which the plan did not announce").code
        rows = table(out)
        assert [(step, row[0]) for step, row in rows.items()] == [
            ("site", "passed"),
            ("backup", "unannounced gap"),
            ("destroy", "passed"),
        ]
        assert 7 < float(rows["backup"][3].split()[0]) < 15
        assert files(lab.cluster_dir) == own
        assert not backups.exists()
        assert (out / "cluster" / "secrets.yaml").read_bytes() not in own.values()


def test_pods_that_never_report_fail_a_run_with_an_inventory(tmp_path):
    with Lab(tmp_path, controlplanes=1, workers=0, in_memory=False) as lab:
        project = Project(tmp_path)
        project.set(talos_cni="flannel", talos_gitops="none", talos_wait_timeout=60)
        result = conformance(project, tmp_path / "run", INVENTORY=lab.inventory, CONFIRM="lab", STEPS="site")
        assert result.says("has reported no answer from the API", "The machines were not wiped").code
        assert [row[0] for row in table(tmp_path / "run").values()] == ["failed", "not run"]


def test_the_whole_scenario_passes_on_the_lab(tmp_path):
    result = conformance(Project(tmp_path), tmp_path / "run")
    assert result.code == 0, result.output[-10_000:]
    rows = table(tmp_path / "run")
    assert {step: row[0] for step, row in rows.items()} == dict.fromkeys(STEPS, "passed") | {"contract": "skipped"}
    assert rows["restore"][2].endswith(" s, announced")
    assert rows["patch"][3] == "not measured"
