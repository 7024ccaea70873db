"""Ansible's inventory and variables as plain Python values."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.inventory.helpers import sort_groups
from ansible.inventory.manager import InventoryManager
from ansible.utils.display import Display
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from ..module_utils._base.commands import command
from ..module_utils._base.errors import Problem, Refusal, collecting, did_you_mean, name_some, nearest, refuse_if_any
from ..module_utils._base.limits import MOST_HOSTS, OverLimit, check_host_count
from ..module_utils._cluster.context import Scope
from ..module_utils._config.redaction import Redactor
from ..module_utils._config.secret_values import deep_leaves, named_values
from ..module_utils._config.userdata import is_userdata_template
from ..module_utils._inventory.hosts import (
    ADDED_FOR_REMOVAL,
    READ_ONCE,
    ROLE_GROUPS,
    InventoryHost,
    cluster_name_in,
    cluster_name_of,
)
from ..module_utils._inventory.one_run import FOR_ONE_RUN, inventory_problems
from ..module_utils._inventory.selection import VARIABLE as SELECTION
from ..module_utils._inventory.selection import Selection
from ..module_utils._jobs.site.review.checkouts import counterpart
from ..module_utils._presets.registry import PRESETS
from ._decrypted import EncryptedFiles, Watch
from ._unread_files import missing_sources, unread_sources, unread_variables

# Names, versions, choices and paths steer the run, and stay readable even if their file is encrypted.
FREE_TEXT = ("_values", "_patches", "_image", "_factory", "_repo", "_schematic", "_template")
PLAIN_SETTINGS = {name for name in PRESETS.schema.names if not name.endswith(FREE_TEXT)}
PLAIN_SETTINGS |= {"ansible_host", "talos_gitops_repo"}
CONTROLPLANES = "talos_controlplane"
PLAY_HOST_LISTS = ("ansible_play_hosts_all", "ansible_play_hosts", "ansible_play_batch", "play_hosts")
# The values without a template, by variable and by the identity of Ansible's object, which each entry keeps alive.
Literals = dict[tuple[str, int], tuple[Any, Any]]


class HostVariables(Mapping[str, Any]):
    def __init__(
        self, raw: Mapping[str, Any], templar: Any, files: EncryptedFiles, redactor: Redactor, literals: Literals
    ) -> None:
        self._raw = raw
        self._files, self._redactor = files, redactor
        self._from_vars_plugin = files.from_vars_plugin(raw)
        self.templar = templar.copy_with_new_env(available_variables=raw)
        self._values: dict[str, Any] = {}
        # What counts as secret in the files of the SOPS vars plugin depends on the host.
        self._literals = {} if self._from_vars_plugin else literals

    def __getitem__(self, name: str) -> Any:
        raw = self._raw[name]
        if name == "talos_userdata_template" and isinstance(raw, str) and is_userdata_template(raw):
            return plain(raw)
        if name not in self._values:
            try:
                self._values[name] = self._evaluate_once(name, raw)
            except OverLimit as error:
                raise Refusal(error.problem(name)) from None
            except AnsibleError as error:
                remedy = "Mark text that holds {{ }} of its own with !unsafe."
                raise Refusal(Problem(name, f"Ansible cannot evaluate it: {error.message}", remedy)) from None
        return self._values[name]

    def _evaluate_once(self, name: str, raw: Any) -> Any:
        """A value without a template is the same for all hosts that inherit it."""
        if known := self._literals.get((name, id(raw))):
            return known[1]
        value = self.evaluate(name, raw)
        if _is_literal(raw):
            self._literals[name, id(raw)] = raw, value
        return value

    def watch(self) -> Watch:
        return Watch(self._files, self._from_vars_plugin)

    def evaluate(self, name: str, raw: Any) -> Any:
        """Evaluate a variable, and tell the redactor what came from Vault or SOPS."""
        watch = self.watch()
        try:
            result = watch.evaluate(self.templar, raw)
        except AnsibleError:
            # The error may quote what the template has read.
            self._redactor.learn_values(watch.secrets)
            raise
        value = plain(result)
        # The readers of bundles and client configs know which of their parts are secret.
        if not watch.saw_secret or name in READ_ONCE:
            return value
        items = value if isinstance(value, list) else [value]
        if name in PLAIN_SETTINGS and not any(isinstance(item, (dict, list)) for item in items):
            self._redactor.exempt(map(str, items))
        else:
            self._redactor.learn_inline(watch.inline)
            self._redactor.learn_encrypted(name, named_values(plain(watch.secret_part(result))))
            # A template can make a secret into a mapping's key, as it does with a private registry's name.
            keys = {step for path, _ in deep_leaves(value) for step in path if isinstance(step, str)}
            self._redactor.learn_encrypted(name, (("", key) for key in keys & watch.secrets))
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._raw

    def __iter__(self) -> Iterator[str]:
        # A result that the user registered as `talos_something` is no misspelt variable.
        return (str(name) for name, value in self._raw.items() if not (isinstance(value, dict) and "changed" in value))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Inventory:
    def __init__(
        self,
        task_vars: Mapping[str, Any],
        templar: Any,
        task: Any,
        host: str,
        overrides: Mapping[str, Any],
        redactor: Redactor,
        variable_manager: Any = None,
        selection: Selection | None = None,
    ) -> None:
        self.task_vars = task_vars
        self.groups: Mapping[str, list[str]] = task_vars["groups"]
        self.play_hosts = [str(name) for name in task_vars.get("ansible_play_hosts") or [host]]
        self.no_log = bool(task.no_log)
        self._templar = templar
        self.task = task
        self._variable_manager = variable_manager or task.get_variable_manager()
        self._manager = self._variable_manager._inventory
        self._encrypted_files = EncryptedFiles(self._variable_manager._loader, task_vars)
        self._host = host
        self._overrides = overrides
        self._redactor = redactor
        # Another checkout is read with the selection of the run's own, whose clusters it need not have.
        self._given_selection = selection
        self._variables: dict[str, HostVariables] = {}
        self._literals: Literals = {}

    def of_checkout(self, loader: Any, folder: Path) -> "Inventory":
        """Load the inventory from that folder's copies of the same sources."""
        moved = (counterpart(source, folder) for source in self.task_vars["ansible_inventory_sources"])
        manager = InventoryManager(loader, [str(each) for each in moved if each.exists()])
        variable_manager = VariableManager(loader, manager)
        HostVars(manager, variable_manager, loader)
        groups = manager.get_groups_dict()
        nodes = [name for group in ROLE_GROUPS for name in groups.get(group, [])]
        task_vars = {"groups": groups, "inventory_hostname": None, "ansible_play_hosts": nodes}
        task_vars |= {"ansible_play_batch": nodes, "ansible_play_hosts_all": nodes, "play_hosts": nodes}
        task_vars |= {"ansible_inventory_sources": manager._sources, **self._set_by_worker}
        selection = Selection.of([self._inventory_host(name) for name in self.groups.get(CONTROLPLANES, [])])
        tools = self._overrides, self._redactor, variable_manager
        return Inventory(task_vars, self._templar, self.task, "", *tools, selection)

    def variables(self, host: str) -> HostVariables:
        if host not in self._variables:
            is_own = host == self.task_vars["inventory_hostname"]
            raw = self.task_vars if is_own else {**self._as_the_task_sees(host), **self._set_by_worker}
            self._variables[host] = self._watched({**raw, **self._overrides})
        return self._variables[host]

    def _watched(self, raw: Mapping[str, Any]) -> HostVariables:
        return HostVariables(raw, self._templar, self._encrypted_files, self._redactor, self._literals)

    def trace_option(self, option: str, variable: str) -> None:
        """Ansible has evaluated the task's options unwatched, so one that may hold a secret is evaluated again."""
        written = (self.task.get_ds() or {}).get(self.task.action)
        if variable.endswith(FREE_TEXT) and isinstance(written, Mapping) and option in written:
            with suppress(AnsibleError):
                self.variables(self.task_vars["inventory_hostname"]).evaluate(variable, written[option])

    def _as_the_task_sees(self, name: str) -> Mapping[str, Any]:
        """`hostvars` lacks the variables of the play, its roles and the task, and only Ansible knows their rank."""
        if (host := self._manager.get_host(name)) is None:
            return {}
        play = self.task.get_play()
        lists = {key: self.task_vars[key] for key in PLAY_HOST_LISTS if key in self.task_vars}
        # Ansible would copy the lists of the play's hosts for each host, so they are put in afterwards.
        batch = whole_play = [name]
        if play.vars_files:
            # Ansible evaluates these files' names at once, and a name may depend on the lists.
            batch, whole_play = lists["ansible_play_batch"], lists["ansible_play_hosts_all"]
        variables: dict[str, Any] = self._variable_manager.get_vars(
            play=play, host=host, task=self.task, _hosts=batch, _hosts_all=whole_play
        )
        variables.get("vars", {}).update(lists)
        return variables | lists

    @cached_property
    def _set_by_worker(self) -> Mapping[str, Any]:
        """The variable manager knows nothing of a loop, nor of where lookups search."""
        loop_names = map(self.task_vars.get, ("ansible_loop_var", "ansible_index_var"))
        names = (*loop_names, "ansible_loop", "ansible_search_path")
        return {name: self.task_vars[name] for name in names if name and name in self.task_vars}

    def hosts(self, scope: Scope) -> list[InventoryHost]:
        controlplanes, workers = (self.groups.get(group, []) for group in ROLE_GROUPS)
        nodes = dict.fromkeys([*controlplanes, *workers])
        anchors = [name for name in (self.play_hosts if scope == "play" else [self._host]) if name in nodes]
        self._check_host_count(nodes)
        self._check_files(has_nodes=bool(nodes), with_variables=scope == "play")
        self._refuse_misspelt_groups(has_nodes=bool(anchors))
        candidates = dict.fromkeys([*controlplanes, self._host]) if scope == "node" else nodes
        hosts = {name: self._inventory_host(name) for name in candidates}
        clusters = {cluster_name_of(hosts[name]) for name in anchors}
        selection = self._given_selection or self._select(list(hosts.values()), clusters, scope)
        # A host with no cluster name is kept, so that the mistake is reported rather than the host overlooked.
        members = [host for host in selection.apply(list(hosts.values())) if cluster_name_of(host) in {*clusters, ""}]
        orders = stored_order_problems(self._variable_manager, {host.name: host.variables for host in members})
        return [replace(host, problems=tuple(orders.get(host.name, ()))) for host in members]

    def _check_host_count(self, nodes: Collection[str]) -> None:
        """Refuse a single cluster before any worker's variables are read. `load_clusters` counts those of a fleet."""
        if len(nodes) > MOST_HOSTS:
            clusters = {cluster_name_in(self.variables(name)) for name in self.groups.get(CONTROLPLANES, [])}
            if len(clusters) == 1:
                count = sum(ADDED_FOR_REMOVAL not in self._manager.get_host(name).vars for name in nodes)
                check_host_count(clusters.pop(), count)

    def _select(self, hosts: list[InventoryHost], clusters: set[str], scope: Scope) -> Selection:
        """Read talos_clusters, and refuse it if it contradicts the task, which is for these clusters."""
        selection = Selection.of(hosts)
        if not selection.named:
            return selection
        refuse_if_any(selection.unknown_names())
        if scope == "play":
            is_order = SELECTION in self._variable_manager.extra_vars
            limit = {host.name for host in self._manager.get_hosts("all", ignore_restrictions=True)}
            refuse_if_any(selection.conflicts(hosts, limit, is_order))
            if selection.left_out and not is_order:
                cause = f"it leaves out {name_some(selection.left_out)}, which this run does not touch"
                Display().warning(str(Problem(SELECTION, cause)))
        if clusters.issubset(selection.left_out):
            cause = f"it leaves out {name_some(sorted(clusters))}, which this task is for"
            raise Refusal(Problem(SELECTION, cause, "Add that cluster, or leave its hosts out of the play."))
        return selection

    def _inventory_host(self, name: str) -> InventoryHost:
        groups = tuple(str(group.name) for group in sort_groups(self._manager.get_host(name).get_groups()))
        without_task = cache(partial(self._without_task, name))
        return InventoryHost(str(name), groups, self.variables(name), self._set_by_task, without_task)

    @cached_property
    def _set_by_task(self) -> frozenset[str]:
        """A task's `vars` include those of its blocks and includes."""
        return frozenset(map(str, [*self._overrides, *self.task.get_vars()]))

    def _without_task(self, name: str) -> HostVariables:
        raw = self._variable_manager.get_vars(host=self._manager.get_host(name))
        return self._watched({**raw, **self._set_by_worker})

    def _check_files(self, has_nodes: bool, with_variables: bool) -> None:
        """Warn of files that Ansible has not read, or refuse if they are why the inventory has no nodes."""
        sources = self.task_vars.get("ansible_inventory_sources", [])
        problems = list(unread_sources(sources, self._manager._inventory.processed_sources))
        if not has_nodes:
            refuse_if_any([*problems, *missing_sources(sources)])
        if with_variables:
            problems += self._unread_variables(sources)
        for problem in problems:
            Display().warning(str(problem))

    def _unread_variables(self, sources: list[str]) -> Iterator[Problem]:
        loader = self._variable_manager._loader
        folders = [path if path.is_dir() else path.parent for path in map(Path, sources) if path.exists()]
        for folder in dict.fromkeys([*folders, Path(loader.get_basedir())]):
            yield from unread_variables(loader, folder / "group_vars", self.groups.keys())
            yield from unread_variables(loader, folder / "host_vars", set(self.groups["all"]))

    def _refuse_misspelt_groups(self, has_nodes: bool) -> None:
        nodes = {name for group in ROLE_GROUPS for name in self.groups.get(group, [])}
        for group, members in self.groups.items():
            if set(members) - nodes and nearest(group, ROLE_GROUPS, likeness=0.9):
                remedy = did_you_mean(group, ROLE_GROUPS)
                raise Refusal(Problem(f"group {group}", "its hosts have no Talos role", remedy))
        if not has_nodes:
            subject = self._host if nodes else "the inventory"
            cause = f"it {'is in neither of' if nodes else 'has no host in'} the groups {' and '.join(ROLE_GROUPS)}"
            raise Refusal(Problem(subject, cause, self._remedy_for_no_role(has_other_nodes=bool(nodes))))

    def _remedy_for_no_role(self, has_other_nodes: bool) -> str:
        """An inventory of init or of discover has both groups, and they are empty."""
        if has_other_nodes or not all(group in self.groups for group in ROLE_GROUPS):
            return "Check --inventory, the group names, and any warning above."
        if self.groups["all"]:
            return "Give each host its role: in a draft of discover, uncomment its name under one of the two."
        discover = command("discover", addresses="SUBNET")
        return f"Boot the machines from a Talos ISO and run {discover}, or list them there yourself."


def plain(value: Any) -> Any:
    """Return the value without Ansible's tagged and lazy types, which YAML and pydantic do not know."""
    if isinstance(value, Mapping):
        return {plain(key): plain(child) for key, child in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str):
        return str.__str__(value)
    for kind in (bool, int, float):
        if isinstance(value, kind):
            return kind(value)
    return value


def _is_literal(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_literal, [*value, *value.values()]))
    if isinstance(value, list):
        return all(map(_is_literal, value))
    if isinstance(value, str):
        # The header may choose other delimiters.
        return "{" not in value and not value.startswith("#jinja2:")
    return value is None or isinstance(value, (int, float))


def stored_order_problems(run: Any, hosts: Mapping[str, Any]) -> dict[str, list[Problem]]:
    """Find, by host, the variables for one run that come from the inventory. `run` is the run's variable manager."""
    candidates = sorted(FOR_ONE_RUN - run.extra_vars.keys())
    in_use = {host: [name for name in candidates if name in variables] for host, variables in hosts.items()}
    if not any(in_use.values()):
        return {}
    # A new manager knows the inventory with its group_vars and host_vars, and nothing that a task has set.
    inventory_only = VariableManager(run._loader, run._inventory)
    problems: dict[str, list[Problem]] = {host: [] for host in hosts}
    for host, names in in_use.items():
        stored = inventory_only.get_vars(host=run._inventory.get_host(host), include_hostvars=False)
        effective = hosts[host].templar.available_variables
        for name in names:
            if name in stored and stored[name] == effective[name]:
                with collecting(problems[host], host):
                    refuse_if_any(inventory_problems(name, hosts[host][name]))
    return problems
