"""The files of a talhelper project: talconfig.yaml, what it names, and what lies beside it."""

import os
import re
from pathlib import Path

from pydantic import ValidationError
from yaml import MappingNode, ScalarNode

from ...._base.controller import Controller
from ...._base.errors import Problem, Refusal, refuse_if_any
from ...._config.patches.nodes import to_data
from ...._config.patches.patch import decode
from ...._inventory.settings import explain
from .schema import Talconfig
from .substitution import NAME, Substitution, compose_all, explained, repeated_keys, with_spelling_kept

# In the order in which talhelper reads them. Of several, the last wins.
SUFFIXES = (".yaml", ".sops.yaml", ".yml", ".sops.yml")
SOPS_VALUE = "ENC[AES256_GCM,"
ASSIGNMENT = re.compile(rf"^(?:export +)?({NAME}) *=", re.MULTILINE)
EARLIER_VARIABLE = re.compile(r"\$\{?([A-Z0-9_]+)\}?")


def is_encrypted(text: str) -> bool:
    return SOPS_VALUE in text and bool(re.search(r'^\s*"?sops(?:_version=|"?:)', text, re.MULTILINE))


def sops_lookup(path: Path) -> str:
    """A Jinja2 expression. A lookup takes a relative path from the playbook, so this starts from the inventory."""
    relative = repr(f"/{os.path.relpath(path)}")
    return f"lookup('community.sops.sops', inventory_dir ~ {relative})"


class Project:
    def __init__(self, path: Path, controller: Controller) -> None:
        self._path = path
        self._controller = controller
        self._encrypted_variables: list[Path] = []
        self.substitution = Substitution(self._variables(), controller.environment)

    def read(self, path: Path) -> str:
        return decode(self._controller.read(path), str(path))

    def locate(self, reference: str) -> Path:
        return Path(os.path.normpath(self._path.parent / reference.strip().removeprefix("@").strip()))

    @property
    def bundle_file(self) -> Path | None:
        return next(reversed(self._beside("talsecret")), None)

    def talconfig(self) -> Talconfig:
        source, text = str(self._path), self.read(self._path)
        if is_encrypted(text):
            raise Refusal(Problem(source, "it is encrypted with SOPS", "Decrypt it first."))
        roots = compose_all(text, source)
        if len(roots) != 1 or not isinstance(roots[0], MappingNode):
            raise Refusal(Problem(source, "it is not a talconfig.yaml", "That is one YAML mapping, with `nodes`."))
        refuse_if_any(Problem(f"{source}: {key}", "it is given twice", "Keep one.") for key in repeated_keys(roots[0]))
        filled = self.substitution.in_tree(roots[0], source)
        try:
            with explained(source):
                return Talconfig.model_validate(to_data(with_spelling_kept(filled)))
        except ValidationError as error:
            self.refuse_unset_variables()
            problems = ((explain(each), each["type"] == "missing") for each in error.errors())
            raise Refusal(
                *(
                    Problem(f"{source}: {each.subject}", each.cause, "" if is_missing else each.remedy)
                    for each, is_missing in problems
                )
            ) from None

    def refuse_unset_variables(self) -> None:
        remedy = "Set it in talenv.yaml or the environment, or write $$ for a plain $."
        if self._encrypted_variables:
            remedy = f"If it is encrypted, run this under `sops exec-env {self._encrypted_variables[-1]}`."
        unset = self.substitution.unset
        refuse_if_any(Problem(source, f"${{{name}}} has no value", remedy) for name, source in unset.items())

    def _beside(self, stem: str) -> list[Path]:
        return [path for suffix in SUFFIXES if (path := self._path.parent / f"{stem}{suffix}").exists()]

    def _variables(self) -> dict[str, str]:
        """talhelper reads these files as dotenv, where all is text, and `NAME=value` is as good as `NAME: value`."""
        values: dict[str, str] = {}
        for path in self._beside("talenv"):
            text = self.read(path)
            entries = self._entries(ASSIGNMENT.sub(r"\1: ", text), path)
            if is_encrypted(text):
                self._encrypted_variables.append(path)
            for name, node in entries.items():
                if SOPS_VALUE in node.value:
                    values.pop(name, None)
                elif node.style == "'":
                    values[name] = node.value
                else:
                    values[name] = EARLIER_VARIABLE.sub(lambda match: values.get(match[1], match[0]), node.value)
        return values

    def _entries(self, text: str, path: Path) -> dict[str, ScalarNode]:
        roots = compose_all(text, str(path))
        if not all(isinstance(root, MappingNode) for root in roots):
            raise Refusal(Problem(str(path), "it is not a list of variables", "Write each as NAME: value."))
        return {str(key.value): value for root in roots for key, value in root.value if isinstance(value, ScalarNode)}
