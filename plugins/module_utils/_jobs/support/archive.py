"""`talos_support_file`: an archive for a public bug report.

Four steps keep secrets out. Only fields on an allow-list are taken. All that those lists leave out is masked wherever
a log or a message quotes it. Whatever has the form of a secret is masked too. And of what then remains of a log or a
message, only the words on another allow-list stay.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..._base import yaml_text
from ..._base.errors import Refusal, TalosError
from ..._cluster.context import Context, Result
from ..._cluster.diagnosis.diagnose import Diagnosis
from ..._cluster.diagnosis.reading_session import ReadingSession
from ..._cluster.durability import require_durable
from ..._cluster.each_cluster import Outcomes
from ..._cluster.record.secret_paths import stored_paths
from ..._cluster.session import Session, write_rules
from ..._contracts.finding import Finding, Layer
from ..._contracts.reported import Reported
from ..._inventory.cluster import parse_ip
from ..._inventory.hosts import hosts_by_cluster
from ..._inventory.settings import parse_variables
from ..._inventory.variables.playbooks import ReviewVariables
from .archive_file import require_replaceable, write_archive
from .configs import ConfigFilter
from .index import index_text
from .inputs import add_cluster_folder, add_inventory, controller_versions
from .known_secrets import KnownSecrets
from .kubernetes import add_kubernetes
from .machines import add_configs, add_logs, add_machines
from .pseudonyms import Pseudonyms
from .report import ClusterReport
from .scrubbing import Scrubber, unused_name
from .vocabulary import Vocabulary

VARIABLE = "talos_support_file"
# The reading for one cluster ends after this time.
SECONDS, SECONDS_FOR_EACH_NODE = 60, 1
WITHHELD = "left out, since it may quote a secret that this run could not know"


def write_support_files(
    context: Context, sessions: Mapping[str, Session], outcomes: Outcomes[Diagnosis], reported: Sequence[Reported]
) -> Result:
    """Write an archive for each path that the clusters name. One that fails joins the failures in `outcomes`."""
    written = []
    for path, names in _clusters_by_path(context, outcomes).items():
        try:
            require_durable(context, path, "the archive", f"Set {VARIABLE} to a file on a mounted volume.")
            require_replaceable(path)
            if not context.check_mode:
                _write(context, path, {name: sessions.get(name) for name in names}, outcomes, reported)
        except TalosError as error:
            if all(name in outcomes.failures for name in names):
                context.controller.warn(str(error))
            outcomes.failures |= {name: error for name in names if name not in outcomes.failures}
            continue
        written.append(str(path))
        verb = "Would write" if context.check_mode else "Wrote"
        context.controller.say(f"{verb} the support archive {path}. Its README.md says what it holds.")
    return {"changed": bool(written), "support_files": written}


def _clusters_by_path(context: Context, outcomes: Outcomes[Diagnosis]) -> dict[Path, list[str]]:
    """Even a cluster whose other variables are wrong gets into the archive, since that may be the bug."""
    paths: dict[Path, list[str]] = {}
    for name, hosts in hosts_by_cluster(context.hosts).items():
        # The cluster has failed for such a value already.
        with suppress(Refusal):
            stated = parse_variables(ReviewVariables, {VARIABLE: hosts[0].variables.get(VARIABLE)}).support_file
            if stated and (name in outcomes.results or name in outcomes.failures):
                paths.setdefault(stated.resolve(), []).append(name)
    return paths


def _write(
    context: Context,
    path: Path,
    sessions: Mapping[str, Session | None],
    outcomes: Outcomes[Diagnosis],
    reported: Sequence[Reported],
) -> None:
    secrets, reports = KnownSecrets(), list[ClusterReport]()
    for name, session in sessions.items():
        if session and name in outcomes.results:
            with outcomes.isolating(context, name):
                reports.append(_collect(session, outcomes.results[name], secrets, reported))
    files: dict[str, Any] = {"controller.yaml": controller_versions(context)}
    gaps = {name: {"everything": _cause(outcomes.failures[name])} for name in sessions if name in outcomes.failures}
    for report in reports:
        name = report.session.cluster.name
        files |= {f"{name}/{file}": content for file, content in sorted(report.files.items())}
        gaps[name] = report.gaps
    secrets.add(context.redactor.known)
    words = Vocabulary({name: content for name, content in files.items() if not _is_log(name)})
    scrubber = Scrubber(secrets.search(), _pseudonyms(context, reports), _folders(context), words)
    write_archive(path, index_text(scrubber.data(gaps)), _as_texts(files, scrubber))


def _collect(
    session: Session, diagnosis: Diagnosis, secrets: KnownSecrets, reported: Sequence[Reported]
) -> ClusterReport:
    readings, cluster = diagnosis.readings, session.cluster
    reader = ReadingSession(session, (), SECONDS + SECONDS_FOR_EACH_NODE * len(readings.nodes))
    report = ClusterReport(reader, readings, secrets)
    secrets.exempt([cluster.name, *(name for node in cluster.nodes for name in (node.name, node.address))])
    secret_paths = stored_paths(readings.record) if readings.record else None
    config_filter = ConfigFilter(secrets, session.redactor, secret_paths)
    with write_rules(is_read_only=True):
        add_inventory(report, config_filter)
        add_cluster_folder(report, config_filter)
        add_configs(report, config_filter)
        add_machines(report)
        add_kubernetes(report, reported)
        add_logs(report)
    findings = [_finding(report, each) for each in diagnosis.findings]
    report.files["findings.yaml"] = {"findings": findings, "unread": diagnosis.unread}
    return report


def _finding(report: ClusterReport, finding: Finding) -> dict[str, Any]:
    logged = {each.host for each in report.readings.nodes.values() if each.logs} - report.known_hosts
    quotes_log = logged and (not finding.hosts or logged.intersection(finding.hosts))
    quotes_kubernetes = report.readings.has_api and not report.knows_kubernetes and finding.layer >= Layer.KUBELET
    if finding.evidence and (quotes_log or quotes_kubernetes):
        return {**finding.as_result(), "evidence": [WITHHELD]}
    return finding.as_result()


def _cause(error: TalosError) -> str:
    """A refusal may quote a value, of a cluster whose secrets were never learnt."""
    if isinstance(error, Refusal):
        return f"it was refused for {', '.join(dict.fromkeys(problem.subject for problem in error.problems))}"
    return str(error)


def _pseudonyms(context: Context, reports: Sequence[ClusterReport]) -> Pseudonyms:
    names = [host.name for host in context.hosts]
    dns_names = [name for report in reports for name in _dns_names(report)]
    hosts = {name.partition(".")[0] for name in names if not parse_ip(name)}
    qualified = {name.lower() for name in (*names, *dns_names) if "." in name and not parse_ip(name)}
    domains = {name.partition(".")[2] if name.count(".") > 1 else name for name in qualified}
    return Pseudonyms({*hosts, *(report.session.cluster.name for report in reports)}, domains)


def _dns_names(report: ClusterReport) -> Iterator[str]:
    cluster = report.session.cluster
    yield urlsplit(cluster.settings.endpoint).hostname or ""
    yield from (name or "" for node in cluster.nodes for name in (*node.reached_as, node.hostname))
    yield from report.readings.registered or ()


def _folders(context: Context) -> dict[str, str]:
    folders = {str(Path.cwd()): ".", context.controller.environment.get("HOME", "").rstrip("/"): "~"}
    return {folder: short for folder, short in folders.items() if folder.strip("/")}


def _is_log(name: str) -> bool:
    return name.endswith(".log")


def _as_texts(files: Mapping[str, Any], scrubber: Scrubber) -> dict[str, str]:
    texts: dict[str, str] = {}
    for name, content in files.items():
        safe_name = "/".join(re.sub(r"[^\w.-]", "", scrubber.text(part)) for part in name.split("/"))
        scrubbed = scrubber.data(content, is_free_text=_is_log(name))
        if name.endswith("/config.yaml"):
            scrubbed = yaml_text.dump_all(scrubbed)
        texts[unused_name(safe_name, texts)] = scrubbed if isinstance(scrubbed, str) else yaml_text.dump(scrubbed)
    return texts
