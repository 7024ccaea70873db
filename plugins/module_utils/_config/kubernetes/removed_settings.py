"""Feature gates, flags and plugins with which a component of some Kubernetes version exits as it starts."""

from collections.abc import Iterator, Mapping

from ..._base.compatibility import removals
from ..._base.errors import Problem
from ..._base.versions import Minor, Version
from ..._base.yaml_text import dig
from ..._talos.machine_config import COMPONENTS, MAIN, Component, MachineConfig
from ..paths import Path

Findings = Iterator[tuple[Path, Problem]]

ADMISSION_FLAGS = ("enable-admission-plugins", "disable-admission-plugins", "admission-control")
# The spellings of Go's strconv.ParseBool.
TRUE, FALSE = ("1", "t", "T", "true", "True", "TRUE"), ("0", "f", "F", "false", "False", "FALSE")


def removed_settings(config: MachineConfig, upgrade_to: Version | None = None) -> Findings:
    """Yield each problem with the path at fault. A component is judged at its image's version, or at `upgrade_to`."""
    for component, running in config.kubernetes_versions.items():
        if config.runs(component):
            version = max(running, upgrade_to or running).series
            yield from _flag_problems(config, component, version)
            yield from _gate_problems(config, component, version)
            if component == "kube-apiserver":
                yield from _api_server_problems(config, version)


def _flag_problems(config: MachineConfig, component: Component, version: Minor) -> Findings:
    arguments = (*_place(config, component), "extraArgs")
    for flag in dig(config.documents, *arguments, default=()):
        # Kubernetes reads an underscore in a flag's name as a hyphen.
        if _applies(removals.FLAGS.get(component, {}), str(flag).replace("_", "-"), version):
            yield (*arguments, flag), _removed(flag, "flag", component, version)


def _gate_problems(config: MachineConfig, component: Component, version: Minor) -> Findings:
    # A component that emulates an older version has that version's locks.
    has_locks = not config.flag(component, "emulated-version")
    for path, gate, value in feature_gates(config, component):
        is_locked_on = value in FALSE and _applies(removals.LOCKED_ON, gate, version)
        is_locked_off = value in TRUE and _applies(removals.LOCKED_OFF, gate, version)
        if _applies(removals.GATES, gate, version):
            yield path, _removed(gate, "feature gate", component, version)
        elif has_locks and (is_locked_on or is_locked_off):
            locked = "true" if is_locked_on else "false"
            cause = f"Kubernetes {version} locks this feature gate to {locked}, so {component} would not start"
            yield path, Problem(gate, cause, "Remove it.")


def feature_gates(config: MachineConfig, component: Component) -> Iterator[tuple[Path, str, str]]:
    """Yield the path, name and value of each gate in the component's flag and in its configuration file."""
    place = _place(config, component)
    for setting in config.flag(component, "feature-gates"):
        gate, _, value = setting.partition("=")
        yield (*place, "extraArgs", "feature-gates"), gate.strip().removeprefix("kube:"), value.strip()
    if component in ("kubelet", "kube-proxy"):
        in_file = (*place, "extraConfig" if place[0] == MAIN else "config", "featureGates")
        gates = dig(config.documents, *in_file)
        if isinstance(gates, dict):
            yield from (((*in_file, gate), gate, str(value)) for gate, value in gates.items())


def _api_server_problems(config: MachineConfig, version: Minor) -> Findings:
    component: Component = "kube-apiserver"
    arguments = (*_place(config, component), "extraArgs")
    for flag in ADMISSION_FLAGS:
        for plugin in config.flag(component, flag):
            if _applies(removals.ADMISSION_PLUGINS, plugin, version):
                yield (*arguments, flag), _removed(plugin, "admission plugin", component, version)
    for setting in config.flag(component, "runtime-config"):
        api = "/".join(setting.partition("=")[0].strip().split("/")[:2])
        if _applies(removals.API_VERSIONS, api, version):
            yield (*arguments, "runtime-config"), _removed(api, "API version", component, version)


def _place(config: MachineConfig, component: Component) -> tuple[str, ...]:
    section, kind = COMPONENTS[component]
    return (kind,) if kind in config.documents else (MAIN, *section)


def _applies(since: Mapping[str, Minor], name: str, version: Minor) -> bool:
    return name in since and since[name] <= version


def _removed(name: str, what: str, component: Component, version: Minor) -> Problem:
    cause = f"Kubernetes {version} no longer has this {what}, so {component} would not start"
    return Problem(name, cause, "Remove it.")
