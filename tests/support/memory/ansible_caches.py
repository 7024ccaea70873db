"""Work that Ansible repeats in every run, with the same result: loading files and plugins, compiling templates.

A user's own files are read anew in each run.
"""

import copy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from ansible import context
from ansible._internal._templating import _jinja_bits
from ansible.executor import playbook_executor
from ansible.parsing.dataloader import DataLoader
from ansible.playbook import Playbook
from ansible.playbook.base import FieldAttributeBase
from ansible.plugins.loader import Jinja2Loader, PluginLoader, connection_loader
from ansible.vars import clean
from ansible.vars.manager import VariableManager

import ansible_collections.bronze.talos as collection

OWN_FOLDERS = tuple(f"{Path(collection.__path__[0], name)}/" for name in ("playbooks", "roles"))
# Other options, such as --check and --tags, may end up in a loaded play.
OPTIONS_THAT_LOADING_IGNORES = ("extra_vars", "inventory", "subset", "vault_ids", "vault_password_files")
COMPILE, LOAD_FILE = _jinja_bits.AnsibleEnvironment.compile, DataLoader.load_from_file
FIND_PLUGIN, GET_JINJA_PLUGIN = PluginLoader.find_plugin_with_context, Jinja2Loader.get_with_context

CLONED = (FieldAttributeBase, dict, list, set, DataLoader, VariableManager)

_playbooks, _files, _code, _plugins, _jinja_plugins = {}, {}, {}, {}, {}


def caches():
    """Return the attributes to replace, each as (owner, name, value)."""
    return [
        (playbook_executor, "Playbook", SimpleNamespace(load=_load_playbook)),
        (DataLoader, "load_from_file", _load_file),
        (_jinja_bits.AnsibleEnvironment, "compile", _compile),
        (PluginLoader, "find_plugin_with_context", _find_plugin),
        (Jinja2Loader, "get_with_context", _get_jinja_plugin),
        # Ansible lists the connection plugins whenever it gathers a host's variables.
        (clean, "connection_loader", SimpleNamespace(all=_connection_plugins)),
    ]


def _load_playbook(path, variable_manager, loader):
    """The collection's playbooks import nothing by a variable's value, so they load alike for every inventory."""
    # With -vv, Ansible reports each import.
    if not path.startswith(OWN_FOLDERS) or context.CLIARGS["verbosity"] >= 2:
        return Playbook.load(path, variable_manager, loader)
    key = (path, *(value for name, value in context.CLIARGS.items() if name not in OPTIONS_THAT_LOADING_IGNORES))
    if key not in _playbooks:
        _playbooks[key] = (Playbook.load(path, variable_manager, loader), variable_manager, loader)
    playbook, first_manager, first_loader = _playbooks[key]
    return _clone(playbook, {id(first_manager): variable_manager, id(first_loader): loader})


def _load_file(loader, file_name, *arguments, **keywords):
    if not str(file_name).startswith(OWN_FOLDERS):
        return LOAD_FILE(loader, file_name, *arguments, **keywords)
    key = (file_name, arguments, *keywords.items())
    if key not in _files:
        _files[key] = LOAD_FILE(loader, file_name, *arguments, **keywords)
    return _clone(_files[key], {})


def _clone(value, clones):
    """Like `deepcopy`, which spends most of its time on copies of immutable strings and their tags."""
    if id(value) in clones:
        return clones[id(value)]
    if isinstance(value, (FieldAttributeBase, Playbook)):
        clone = clones[id(value)] = object.__new__(type(value))
        for name, child in vars(value).items():
            # `_ds` is the YAML that an object was loaded from, and is only read.
            vars(clone)[name] = child if name == "_ds" or not isinstance(child, CLONED) else _clone(child, clones)
        return clone
    if not isinstance(value, (dict, list, set)):
        return value
    clone = clones[id(value)] = copy.copy(value)
    if not isinstance(value, set):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(child, CLONED):
                clone[key] = _clone(child, clones)
    return clone


def _compile(environment, source, *arguments, **keywords):
    """`source` is a template's text, or an expression's syntax tree."""
    compiling = _jinja_bits._TemplateCompileContext.current(optional=True)
    if compiling is None or arguments or keywords:
        return COMPILE(environment, source, *arguments, **keywords)
    # Environments with the same syntax options share a lexer.
    key = (repr(source), compiling.escape_backslashes, environment.lexer)
    if key not in _code:
        _code[key] = COMPILE(environment, source)
    return _code[key]


def _find_plugin(loader, *arguments, **keywords):
    """No run in this process can add a folder of plugins, so a name always leads to the same one."""
    key = (loader, repr(arguments), repr(keywords))
    if key not in _plugins:
        found = FIND_PLUGIN(loader, *arguments, **keywords)
        if not _is_found_without_warning(found):
            return found
        _plugins[key] = found
    return copy.copy(_plugins[key])


def _get_jinja_plugin(loader, name, *arguments, **keywords):
    key = (loader, name, repr(arguments), repr(keywords))
    if key not in _jinja_plugins:
        result = GET_JINJA_PLUGIN(loader, name, *arguments, **keywords)
        if not _is_found_without_warning(result.plugin_load_context):
            return result
        _jinja_plugins[key] = result
    return _jinja_plugins[key]


def _is_found_without_warning(found):
    return found.resolved and not found.deprecated and not found.raw_error_list


@cache
def _connection_plugins(**options):
    return list(connection_loader.all(**options))
