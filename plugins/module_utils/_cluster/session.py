"""One task's tools for one cluster, each made when it is first needed."""

import fcntl
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from .._base import clock
from .._base.certificates import ClientIdentity
from .._base.commands import command
from .._base.controller import Controller
from .._base.errors import Problem, Refusal, TalosError, Unreachable, Unreadable, refuse_if_any
from .._base.waiting import GaveUp, Judge, Seen, wait_for
from .._clients.chart_store import ChartStore
from .._clients.files import cache_folder, write_new
from .._clients.helm import Helm
from .._clients.kubernetes import Kubernetes
from .._clients.program_store import ProgramStore
from .._clients.talos_api import TalosApi
from .._clients.talosctl import Talosctl
from .._clients.talosctl_choice import NodeClients, Talosctls
from .._clients.transport import Transport
from .._clients.web import Web
from .._config.kubernetes.manifests import Manifests
from .._config.patches.files import PatchFiles
from .._config.redaction import Redactor
from .._config.render import Renderer
from .._config.sharing.verdicts import Verdicts
from .._config.user_files import UserFiles
from .._contracts.gitops import GitOps
from .._contracts.guard import Guard
from .._contracts.presets import Presets
from .._inventory.cluster import Cluster, Node
from .._talos import talosctl_fit
from .._talos.bundle import Bundle
from .._talos.client_configs import kubeconfig_identity, talosconfig_identity
from .._talos.machine import Machine
from .api_servers import ApiServers
from .bundles.check import FINGERPRINT, WORKERS_ASKED, BundleCheck, Configs, read_configs
from .bundles.stored import StoredBundles
from .given_credentials import read_given
from .machines.hardware import read_hardware
from .record.format import Record
from .record.journal import EVERY_OPERATION, ROTATION, exclusive_operations
from .record.lease import Lease
from .record.lease_keeper import LeaseKeeper
from .record.relabel import may_have_moved, relabel
from .record.store import Records
from .task_log import TaskLog

# A task's own certificates exist only in its memory, and must outlast the longest evacuation.
TASK_CREDENTIAL_LIFETIME = timedelta(days=7)
# While this file exists, the run knows the cluster to be new. Its control planes stop answering as they install, and
# the other nodes' tasks could not tell that from a cluster that is out of reach.
SEEN_NEW = "seen-new"

# While the playbook runs a rollout for an operation, this file has that operation's name.
PAUSED_OPERATION = "paused-operation"
# This file exists once the run has worked on a rotation, which may void talos_talosconfig and talos_kubeconfig.
HAS_ROTATED = "has-rotated"

# What a task signs in with. `any`: talos_talosconfig and talos_kubeconfig if they are set, or else the secrets bundle.
# `bundle`: only the secrets bundle. `throwaway`: as `any`, but a missing bundle is made up, and never stored.
Credentials = Literal["any", "bundle", "throwaway"]


@dataclass(frozen=True)
class WriteRules:
    """What the write barrier asks of the code that is running."""

    is_read_only: bool = False
    needs_lease: bool = True
    # The exclusive operations which may be unfinished, because this code finishes or ends them.
    runs_during: Collection[str] = ()


_RULES = ContextVar("write rules", default=WriteRules())  # noqa: B039


@contextmanager
def write_rules(**changes: Any) -> Iterator[None]:
    """The rules also hold in the threads that the block starts, and in no others."""
    token = _RULES.set(replace(_RULES.get(), **changes))
    try:
        yield
    finally:
        _RULES.reset(token)


def run_file(scratch: Path, cluster: str, name: str) -> Path:
    return scratch / f"{cluster}.{name}"


class Session:
    def __init__(
        self,
        cluster: Cluster,
        presets: Presets,
        controller: Controller,
        transport: Transport,
        redactor: Redactor,
        check_mode: bool,
        *,
        credentials: Credentials = "any",
        all_nodes: Callable[[], Sequence[Node]] | None = None,
        warn: Callable[[Problem], None] | None = None,
        patch_files: Callable[[Cluster, Controller, UserFiles], PatchFiles] = PatchFiles,
        with_findings: Callable[["Session", str], str] = lambda session, message: message,
    ) -> None:
        self.cluster = cluster
        self.settings = cluster.settings
        # A session for one node has no other worker, unless it asks.
        self.all_nodes = all_nodes or (lambda: cluster.nodes)
        self.presets = presets
        self.network = presets.networks[self.settings.cni]
        self.controller = controller
        self.transport = transport
        self.redactor = redactor
        # A message that repeats the words of one of these waits is given the findings of a diagnosis.
        self.expired_waits: list[str] = []
        self.warn = warn or (lambda problem: controller.warn(with_findings(self, str(problem))))
        self.check_mode = check_mode
        self._claiming = clock.current().lock()
        self._journal_checked_for: Collection[str | None] | None = None
        self._thread_locks: dict[str, AbstractContextManager[Any]] = {}
        paused = self.run_file(PAUSED_OPERATION)
        self.paused_operation = paused.read_text() if paused.exists() else None
        needs_bundle = credentials == "bundle" or self.run_file(HAS_ROTATED).exists()
        self.uses_given_credentials = self.settings.has_given_credentials and not needs_bundle
        self._may_use_throwaway_bundle = credentials == "throwaway" or (check_mode and not needs_bundle)
        self.web = Web(transport, controller.environment)
        programs = ProgramStore(self.web, controller)
        self.talosctls = Talosctls(self.settings, controller, programs)
        self.helm = Helm(controller.environment, programs, self.settings.helm_repo)
        self.charts = ChartStore(self.web, controller.environment, controller.scratch)
        self.manifests = Manifests(self.helm, self.charts, controller.scratch)
        self.api_servers = ApiServers(cluster.controlplanes, lambda: self.talos)
        self.files = UserFiles(controller, redactor)
        self.patch_files = patch_files(cluster, controller, self.files)
        self.stored_bundles = StoredBundles(cluster.folder, self.files, redactor, self.run_file)
        self.bundle_check = BundleCheck(transport, self.stored_bundles, self.patch_files)
        self._bundle_is_checked = False
        self._has_written = False
        # The bundles that a rotation holds in memory. Their files may change or vanish while it runs.
        self._rotating: Sequence[Bundle] = ()
        redactor.learn([value for name, value in self.settings if name.endswith("_values")])

    @property
    def talosctl(self) -> Talosctl:
        """Return the client that generates secrets."""
        return self.talosctls.for_secrets(self.cluster.controlplanes[0].settings.version)

    def talosctl_for(self, node: Node, machine: Machine) -> Talosctl:
        """Return the client that patches and validates the config of a running node, as it does in the render."""
        talos = max(node.settings.version, machine.version)
        return self.talosctls.choose(talosctl_fit.to_render(self.settings.config_contract, talos))

    @property
    def has_bundle(self) -> bool:
        # A broken link is a bundle that cannot be read, never a missing one.
        path = self.cluster.folder.secrets
        return self.settings.secrets is not None or path.exists() or path.is_symlink()

    @cached_property
    def bundle(self) -> Bundle:
        path = self.cluster.folder.secrets
        if self.settings.secrets is not None:
            bundle = Bundle.parse(self.settings.secrets, "talos_secrets")
        elif self.paused_operation == ROTATION and self.cluster.folder.is_rotating:
            # Nodes reboot only after the switch, and Git may have reverted the cluster's own file since.
            bundle = self.read_bundle(self.cluster.folder.incoming.secrets)
        elif self.has_bundle:
            bundle = self.stored_bundles.own()
        elif self.uses_given_credentials:
            remedy = "talos_talosconfig and talos_kubeconfig replace it only together, and never to render or issue."
            raise Refusal(Problem(str(path), "the secrets bundle does not exist", remedy))
        elif self._may_use_throwaway_bundle:
            bundle = self._throwaway_bundle()
        else:
            create = f"{command('secrets')} creates it, and so does {command('site')}"
            remedy = f"Restore it or set talos_secrets. For a new cluster, {create}."
            raise Refusal(Problem(str(path), "the secrets bundle does not exist", remedy))
        self.redactor.learn(bundle.data)
        return bundle

    def read_bundle(self, path: Path) -> Bundle:
        return self.stored_bundles.read(path)

    def use_bundle(self, bundle: Bundle, rotating: Sequence[Bundle] = ()) -> None:
        """Act with this bundle, and also trust the CAs of those in `rotating`. The clients stay the same objects."""
        for name in ("renderer", "talos_identity", "kubernetes_identity"):
            vars(self).pop(name, None)
        self.bundle, self._rotating, self._bundle_is_checked = bundle, rotating, False
        self.run_file(HAS_ROTATED).touch()
        self.talos.use(self.talos_identity)
        self.kubernetes.use(self.kubernetes_identity)
        LeaseKeeper(self.cluster, self.controller).use(self.kubernetes_identity)

    def trusted(self, authority: str) -> bytes:
        """Return the bundle's CA of that name. In a rotation, a node may show a certificate from the old or the new."""
        folder, others = self.cluster.folder, self._rotating
        if folder.is_rotating and not others:
            others = [self.read_bundle(each.secrets) for each in (folder.outgoing, folder.incoming)]
        return b"".join(dict.fromkeys(bundle.certificate(authority) for bundle in (self.bundle, *others)))

    def bundle_problem(self, *, ask_api: bool, configs: Configs | None = None) -> Problem | None:
        """Say why the secrets bundle is not the cluster's. `configs` are the control planes', if already read."""
        uses_bundle = "bundle" in vars(self) or not (self.settings.talosconfig and self.settings.kubeconfig)
        if self._rotating or not (self.has_bundle and uses_bundle):
            return None
        if not ask_api and (self.cluster.folder.is_rotating or self.run_file(SEEN_NEW).exists()):
            return None
        annotations = self.records.annotations() if ask_api else {}
        recorded, passed = annotations.get(FINGERPRINT), self.run_file(f"bundle-{self.bundle.fingerprint}")
        if not configs and (recorded == self.bundle.fingerprint or (recorded is None and passed.exists())):
            return None
        # No one bundle describes the nodes during a rotation, which keeps other operations out by itself.
        if ask_api and ROTATION in self.records.journal():
            return None
        if not configs:
            configs = read_configs(self.talos, self.cluster.controlplanes)
        if not configs:
            workers = [node for node in self.all_nodes() if not node.is_controlplane]
            configs = read_configs(self.talos, workers[:WORKERS_ASKED])
        if not (problem := self.bundle_check.problem(self.bundle, recorded, configs)):
            passed.touch()
        return problem

    def require_current_bundle(self, *, ask_api: bool) -> None:
        if not self._bundle_is_checked and (problem := self.bundle_problem(ask_api=ask_api)):
            raise Refusal(problem)
        self._bundle_is_checked = True

    @cached_property
    def renderer(self) -> Renderer:
        if self.cluster.folder.is_rotating and ROTATION not in _RULES.get().runs_during:
            name, stored = self.cluster.name, self.cluster.folder.outgoing.root
            cause = "a rotation of its secrets is unfinished, and no one bundle describes the nodes"
            remedy = f"Finish it with {command('rotate', confirm=name)}. If the cluster is gone, move {stored} away."
            raise Refusal(Problem(f"cluster {name}", cause, remedy))
        if self.settings.talosconfig and not self.bundle.talos_ca.has_issued(self.talos_identity.certificate):
            cause = f"it was not issued from the bundle {self.bundle.source}"
            raise Refusal(Problem("talos_talosconfig", cause, "Check that both are this cluster's."))
        return self.renderer_for(self.bundle)

    def renderer_for(self, bundle: Bundle) -> Renderer:
        tools = self.talosctls, self.manifests, self.patch_files, self.redactor, self.warn
        folder = cache_folder(self.controller.environment) / "verdicts"
        save_in = self.run_file("verdicts") if self.check_mode else folder
        verdicts = cache(lambda client: Verdicts(folder, bundle, client, save_in if self.has_bundle else None))
        return Renderer(self.cluster, self.presets, bundle, *tools, verdicts)

    @cached_property
    def talos_identity(self) -> ClientIdentity:
        if self.uses_given_credentials and (given := self.settings.talosconfig):
            return read_given("talos_talosconfig", given, talosconfig_identity, self.controller, self.redactor)
        identity = self.bundle.talos_ca.issue("bronze-talos", "os:admin", TASK_CREDENTIAL_LIFETIME)
        return replace(identity, ca=self.trusted("os"))

    @cached_property
    def kubernetes_identity(self) -> ClientIdentity:
        if self.uses_given_credentials and (given := self.settings.kubeconfig):
            return read_given("talos_kubeconfig", given, kubeconfig_identity, self.controller, self.redactor)
        identity = self.bundle.kubernetes_ca.issue("bronze-talos", "system:masters", TASK_CREDENTIAL_LIFETIME)
        return replace(identity, ca=self.trusted("k8s"))

    @cached_property
    def talos(self) -> TalosApi:
        versions = {
            address: node.settings.version
            for node in self.cluster.nodes
            for address in (node.address, node.settings.maintenance_address)
            if address
        }
        clients = NodeClients(self.talosctls, versions)
        return TalosApi(self.transport, clients, self.talos_identity, self._before_talos_write)

    @cached_property
    def kubernetes(self) -> Kubernetes:
        return Kubernetes(
            self.transport, self.settings.endpoint, self.api_servers.urls, self.kubernetes_identity, self.before_write
        )

    def api_server_blocker(self, node: Node) -> str | None:
        """Say why this control plane's own API server is not ready, or return None if it is."""
        return self.kubernetes.unready_reason(self.api_servers.url(node))

    @cached_property
    def gitops(self) -> GitOps:
        return self.presets.gitops[self.settings.gitops](self)

    @cached_property
    def guards(self) -> list[Guard]:
        return [guard(self) for guard in self.presets.guards]

    @cached_property
    def lease(self) -> Lease:
        return Lease(self.kubernetes, self.controller.run_id, self.controller.pid, self.settings.lock_timeout)

    @cached_property
    def records(self) -> Records:
        hosts, look = self.controller.host_names(), cache(lambda node: read_hardware(self.talos, node.address))

        def relabelled(record: Record) -> list[tuple[str, str]]:
            needs_all = any(may_have_moved(record, node) for node in self.cluster.nodes)
            return relabel(record, self.all_nodes() if needs_all else self.cluster.nodes, hosts, look)

        return Records(self.kubernetes, relabelled)

    def remember_charts(self) -> None:
        """Store the charts' digests in the record. This is not reported as a change."""
        if self.charts.learnt and not self.check_mode:
            self.records.update(lambda record: record.charts.update(self.charts.learnt))

    def before_write(self) -> None:
        """This is the write barrier. The clients call it. Other code calls it only before another program writes."""
        if self.check_mode or _RULES.get().is_read_only:
            raise TalosError("A write was attempted in check mode or in planning. This is a bug in bronze.talos.")
        # Threads may write side by side, and must share one Lease.
        with self._claiming:
            if _RULES.get().needs_lease:
                self.require_write_access()
                self.lease.hold()
            else:
                self.require_current_bundle(ask_api=False)
            if not self._has_written:
                TaskLog(self.controller.scratch).add("wrote", self.cluster.name)
                self._has_written = True

    def require_write_access(self) -> None:
        """Refuse while an exclusive operation is unfinished, or if the secrets bundle is not the cluster's."""
        tolerated = self._runs_during
        if EVERY_OPERATION not in tolerated and tolerated != self._journal_checked_for:
            unfinished = exclusive_operations(self.records.journal())
            refuse_if_any(problem for name, problem in unfinished.items() if name not in tolerated)
            # A plan is made without the Lease, so the first write has to read the journal again.
            if not _RULES.get().is_read_only:
                self._journal_checked_for = tolerated
        self.require_current_bundle(ask_api=True)

    @property
    def _runs_during(self) -> Collection[str | None]:
        return [*_RULES.get().runs_during, self.paused_operation]

    def without_lease(self, when: bool = True) -> AbstractContextManager[None]:
        """Allow writes to machines while there may be no API to hold a Lease."""
        return write_rules(needs_lease=False) if when else nullcontext()

    def assumes_done(self, step_id: str) -> bool:
        """Whether check mode has passed over this step, so that later plans have to do without its effect."""
        return self.check_mode and self.run_file(f"assumed-{step_id}").exists()

    def _before_talos_write(self) -> None:
        try:
            self.before_write()
        except Unreachable as error:
            # It must not pass for a call that may have arrived.
            raise Unreadable(str(error)) from None

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        """Let in one fork and thread of this run at a time. The Lease keeps other runs out."""
        thread_lock = self._thread_locks.setdefault(name, clock.current().lock())
        with thread_lock, self.run_file(f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    @contextmanager
    def noting_failed_check(self) -> Iterator[None]:
        """In a task that checks all clusters, tell the playbook's result that an error is this cluster's."""
        try:
            yield
        except Exception:
            TaskLog(self.controller.scratch).add("failed-check", self.cluster.name)
            raise

    def run_file(self, name: str) -> Path:
        """Return a file that the tasks of this run share for this cluster."""
        return run_file(self.controller.scratch, self.cluster.name, name)

    def wait(
        self, what: str, look: Callable[[], Seen], judge: Judge | None = None, *, timeout: float = 0, left: str = ""
    ) -> Seen:
        try:
            return wait_for(what, look, timeout or self.settings.wait_timeout, self.say, left, judge)
        except GaveUp as error:
            self.expired_waits.append(error.wait)
            raise

    def read_with_retries(self, what: str, read: Callable[[], Seen], *, left: str = "") -> Seen:
        """Call `read` until it gets an answer, and return that."""
        return self.wait(what, read, lambda _: None, left=left)

    def warn_all(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.warn(problem)

    def say(self, message: str) -> None:
        self.controller.say(f"[{self.cluster.name}] {message}")

    def close(self) -> None:
        if "lease" in vars(self):
            self.lease.close()

    def _throwaway_bundle(self) -> Bundle:
        path = self.run_file("throwaway-bundle")
        if not path.exists():
            write_new(path, self.talosctl.generate_secrets(self.settings.config_contract))
        return Bundle.stand_in(path.read_text())
