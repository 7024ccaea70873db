"""What ansible-playbook keeps in its process. Each run in the test's process has its own copy of it."""

import os
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from ansible import cli, constants, context
from ansible.config.manager import find_ini_config_file
from ansible.module_utils._internal import _traceback
from ansible.parsing.vault import VaultSecretsContext
from ansible.plugins import loader
from ansible.plugins.vars import host_group_vars
from ansible.utils import color
from ansible.utils.collection_loader import AnsibleCollectionConfig
from ansible.utils.context_objects import CLIArgs
from ansible.utils.display import Display
from ansible.utils.vars import load_extra_vars, load_options_vars

# Ansible reads these settings when it uses them. It reads many others only once, on import.
SUPPORTED_SETTINGS = {
    "ANSIBLE_NOCOLOR",
    "DEFAULT_FORKS",
    "DEFAULT_HOST_LIST",
    "DEFAULT_STDOUT_CALLBACK",
    "DEFAULT_VAULT_IDENTITY_LIST",
    "DEFAULT_VAULT_PASSWORD_FILE",
    "DISPLAY_TRACEBACK",
    "LOCALHOST_WARNING",
    "SHOW_CUSTOM_STATS",
}


class ProcessState:
    """An environment, a working directory and attributes of modules, which apply only inside `applied()`."""

    def __init__(self, directory, environment):
        self._directory, self._environment = directory, dict(environment)
        self._attributes = []

    def add(self, attributes):
        """Each is (owner, name, value)."""
        self._attributes += attributes

    @contextmanager
    def applied(self):
        self._exchange()
        try:
            yield
        finally:
            self._exchange()

    def _exchange(self):
        directory, environment = Path.cwd(), dict(os.environ)
        os.chdir(self._directory)
        for name in environment.keys() - self._environment.keys():
            del os.environ[name]
        os.environ.update(self._environment.items() - environment.items())
        self._directory, self._environment = directory, environment
        for index, (owner, name, value) in enumerate(self._attributes):
            self._attributes[index] = (owner, name, getattr(owner, name, None))
            setattr(owner, name, value)


def fresh_ansible(stdin, output, scratch):
    """Return the attributes of an Ansible that has just started. Call it in the run's environment and directory."""
    _load_collections()
    display = Display()
    return [
        (sys, "stdin", stdin),
        (sys, "stdout", output),
        (sys, "stderr", output),
        (tempfile, "tempdir", None),
        *_settings(),
        (constants, "ANSIBLE_HOME", str(Path.home() / ".ansible")),
        (constants, "DEFAULT_LOCAL_TMP", str(scratch)),
        (color, "ANSIBLE_COLOR", False),
        (display, "columns", 79),
        (display, "verbosity", 0),
        (display, "_lock", threading.RLock()),
        *((display, seen, set()) for seen in ("_warns", "_deprecations", "_errors")),
        # A crash of Ansible switches tracebacks on for the rest of its process.
        (_traceback, "_is_traceback_enabled", _traceback._is_traceback_enabled),
        (cli, "init_plugin_loader", lambda paths: None),
        (context, "CLIARGS", CLIArgs({})),
        # The original is a singleton.
        (context, "GlobalCLIArgs", CLIArgs),
        (load_extra_vars, "extra_vars", None),
        (load_options_vars, "options_vars", None),
        (VaultSecretsContext, "_current", None),
        (AnsibleCollectionConfig, "default_collection", None),
        (AnsibleCollectionConfig.collection_finder, "set_playbook_paths", _refuse_adjacent_collections),
        (loader.PluginLoader, "add_directory", _refuse_adjacent_plugins),
        (host_group_vars, "CANONICAL_PATHS", {}),
        (host_group_vars, "FOUND", {}),
        (host_group_vars, "NAK", set()),
    ]


@cache
def _load_collections():
    # Under pytest, its Ansible plugin has done so already.
    if not AnsibleCollectionConfig.collection_finder:
        loader.init_plugin_loader()


@cache
def _manager(path, _content):
    """A new one would parse the definitions of all settings again."""
    return type(constants.config)(path)


def _settings():
    config, path = constants.config, find_ini_config_file()
    manager = _manager(path, Path(path).read_bytes()) if path else config
    settings = {"CONFIG_FILE": path}
    for name, definition in manager.get_configuration_definitions().items():
        in_environment = any(each["name"] in os.environ for each in definition.get("env") or ())
        in_file = path and any(
            manager._parsers[path].has_option(each["section"], each["key"]) for each in definition.get("ini") or ()
        )
        if name in SUPPORTED_SETTINGS:
            settings[name] = manager.get_config_value(name)
        elif (in_environment or in_file) and name not in ("EDITOR", "PAGER"):
            raise AssertionError(f"the setting {name} needs a real ansible-playbook process")
    attributes = [(constants, name, value) for name, value in settings.items()]
    # Plugins look their own options up in the file.
    return [*attributes, (config, "_config_file", path), (config, "_parsers", manager._parsers)]


def _refuse_adjacent_collections(folders):
    """Python cannot forget a plugin that it has imported, so later runs would find it too."""
    for folder in folders:
        assert not Path(os.fsdecode(folder), "collections").exists(), "collections/ needs a real ansible-playbook"


def _refuse_adjacent_plugins(plugin_loader, directory, with_subdir=False):
    raise AssertionError(f"the plugins in {directory} need a real ansible-playbook process")
