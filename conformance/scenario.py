"""The phases of the molecule scenario."""

from conformance import inventory, on_lab, preflight, report
from conformance.cluster import Cluster, Memory
from conformance.errors import Failure
from conformance.folder import RunFolder
from conformance.measurement import Measurement
from conformance.options import Options
from conformance.results import Result, Results
from conformance.steps import ACTIONS, Skipped
from conformance.talos import Talos


def create(folder: RunFolder) -> None:
    if (options := folder.load(Options)).on_lab:
        on_lab.start(folder, options)


def prepare(folder: RunFolder) -> None:
    options, talos = folder.load(Options), Talos(folder)
    if options.inventory and options.project:
        found = inventory.read(folder, options.inventory, options.project)
        preflight.require_consent(found, options.confirm)
    else:
        found = inventory.read(folder, folder.lab / "inventory.yml", folder.lab)
        folder.save(on_lab.with_versions(options, found))
    preflight.require_blank_machines(found, talos)
    preflight.require_unused_endpoint(found)
    preflight.copy_cluster_folder(found.cluster_dir, folder.cluster)
    folder.save(found)
    folder.save(Memory())
    heading = (
        f"Cluster {found.name}{' on the lab' if options.on_lab else ''}, endpoint {found.endpoint}. "
        f"Control planes: {len(found.controlplanes)}; workers: {len(found.workers)}.\n"
        f"Built with Talos {', '.join(sorted({host.talos for host in found.hosts}))}, Kubernetes {found.kubernetes} "
        f"and contract {found.contract}.\nRun with talosctl {talos.client_version()} "
        f"and the collection in {options.collection}."
    )
    _publish(
        folder, Results(heading=heading, on_lab=options.on_lab, rows=[Result(step=step) for step in options.steps])
    )


def step(folder: RunFolder, name: str) -> str:
    """Return the step's row. A gap is only recorded, so that the later steps still run."""
    cluster, result = Cluster(folder), Result(step=name, outcome="failed", note="It was interrupted.")
    folder.log(f"=== {name} ===")
    try:
        result.note = _measured(cluster, result)
        result.outcome = "passed"
    except Skipped as reason:
        result = Result(step=name, outcome="skipped", note=str(reason))
    except Failure as error:
        result.note = str(error)
        raise
    finally:
        if result.outcome != "skipped":
            result.seconds = cluster.playbooks.seconds
        folder.save(cluster.memory)
        results = folder.load(Results)
        results.put(result)
        _publish(folder, results)
        row = " | ".join(report.cells(result, results.judges(result)))
        folder.log(row)
    return row


def verify(folder: RunFolder) -> None:
    if problems := list(folder.load(Results).problems()):
        raise Failure("\n".join(problems))


def clean_up(folder: RunFolder) -> None:
    options = folder.load(Options)
    if options.on_lab and not options.keep:
        on_lab.stop(folder)


def _measured(cluster: Cluster, result: Result) -> str:
    action = ACTIONS[result.step]
    if result.step == "destroy":
        return action(cluster)
    measurement = Measurement(cluster)
    if result.step == "site":
        # There is no endpoint to measure yet, but both probes must work before the next step relies on them.
        note = action(cluster)
        cluster.wait("the Nodes, the Secret and the workload", cluster.health_problems)
        measurement.start()
        try:
            measurement.settle()
        finally:
            measurement.stop()
        return note
    measurement.start()
    try:
        note = action(cluster)
        cluster.wait("the Nodes, the Secret and the workload", cluster.health_problems)
        measurement.settle()
    finally:
        measurement.stop()
        # A bad patch must cost no more than one API server, whatever its plan says.
        notices = [] if result.step == "bad_patch" else cluster.playbooks.notices
        result.endpoint, result.pods = measurement.endpoint_gaps(notices), measurement.pod_gaps(notices)
    return note


def _publish(folder: RunFolder, results: Results) -> None:
    folder.save(results)
    folder.report.write_text(report.render(results))
