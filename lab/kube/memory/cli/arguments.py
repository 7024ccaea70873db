"""kubectl's command line, and its JSONPath output."""

import argparse
import json
import re
from collections.abc import Sequence
from typing import Any

from lab.kube.memory.errors import Unsupported

_STEP = re.compile(r"""\.((?:\\.|[\w/-])+)|\[(\d+|\*)\]|\[\?\(@(\.[\w.]+)==["']([^"']*)["']\)\]""")
_SWITCHES = (
    "--all-namespaces -A,--all,--ignore-not-found,--overwrite,--force,--server-side,--force-conflicts,"
    "--show-managed-fields,--ignore-daemonsets"
)
_OPTIONS = (
    "--namespace -n,--output -o,--selector -l,--field-selector,--filename -f,--patch -p,--type,--wait,--cascade,"
    "--dry-run,--validate,--replicas,--for,--timeout,--request-timeout,--raw,--as,--kubeconfig,--field-manager"
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in _SWITCHES.split(","):
        parser.add_argument(*names.split(), action="store_true")
    for names in _OPTIONS.split(","):
        parser.add_argument(*names.split(), default="")
    for name in ("--from-literal", "--as-group"):
        parser.add_argument(name, action="append", default=[])
    return parser


_PARSER = _parser()


def parse(arguments: Sequence[str]) -> tuple[list[str], argparse.Namespace]:
    options, words = _PARSER.parse_known_args(arguments)
    if unknown := [each for each in words if each.startswith("-")]:
        raise Unsupported(f"kubectl's option {unknown[0]}")
    return words, options


def json_path(template: str, document: Any) -> str:
    expression, values = template.removeprefix("{").removesuffix("}"), [document]
    if _STEP.sub("", expression):
        raise Unsupported(f"the JSONPath {template}")
    for name, index, path, wanted in _STEP.findall(expression):
        if name:
            key = name.replace("\\", "")
            values = [each[key] for each in values if key in each]
        elif index.isdigit():
            values = [each[int(index)] for each in values]
        else:
            values = [item for each in values for item in each if index or json_path(path, item) == wanted]
    return " ".join(each if isinstance(each, str) else json.dumps(each, separators=(",", ":")) for each in values)
