"""The files of a talhelper project: talconfig.yaml, what it names, and what lies beside it."""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError
from yaml import MappingNode

from ...._base.errors import Problem, Refusal, refuse_if_any
from ...._config.patches.nodes import to_data
from ..drafts.go_yaml import compose_all, explained, respelt, respelt_word
from ..drafts.sources import Sources
from ..request import file_problems
from .schema import Talconfig
from .substitution import Substitution, parse_dotenv, repeated_keys, with_texts

# In the order in which talhelper reads them. Of several, the last wins.
SUFFIXES = (".yaml", ".sops.yaml", ".yml", ".sops.yml")


class Project:
    def __init__(self, path: Path, sources: Sources, environment: Mapping[str, str]) -> None:
        self._path, self.sources = path, sources
        self._values: dict[str, str] = {}
        self._encrypted_in: dict[str, Path | None] = {}
        for each in self._beside("talenv"):
            file = sources.read(each)
            values = parse_dotenv(file.text, str(each))
            readable = (file.ciphertext or file.text).splitlines()
            self._values |= values
            self._encrypted_in |= {
                name: each if file.ciphertext and f"{name}: {value}" not in readable else None
                for name, value in values.items()
            }
        self.substitution = Substitution(self._values, environment, self._note_use)

    def locate(self, reference: str) -> Path:
        return Path(os.path.normpath(self._path.parent / reference.strip().removeprefix("@").strip()))

    @property
    def bundle_file(self) -> Path | None:
        return next(reversed(self._beside("talsecret")), None)

    def talconfig(self) -> Talconfig:
        source, text = str(self._path), self.sources.read_plain(self._path, "talhelper")
        filled = self.substitution.in_yaml(text, source)
        roots = compose_all(filled, source if filled == text else f"{source}, with its variables filled in")
        if len(roots) != 1 or not isinstance(roots[0], MappingNode):
            raise Refusal(Problem(source, "it is not a talconfig.yaml", "That is one YAML mapping, with `nodes`."))
        refuse_if_any(Problem(f"{source}: {key}", "it is given twice", "Keep one.") for key in repeated_keys(roots[0]))
        try:
            with explained(source):
                return Talconfig.model_validate(to_data(with_texts(respelt(roots[0]))))
        except ValidationError as error:
            self.refuse_unset_variables()
            raise Refusal(*file_problems(error, source)) from None

    def refuse_unset_variables(self) -> None:
        remedy, unset = "Set it in talenv.yaml or the environment, or write $$ for a plain $.", self.substitution.unset
        refuse_if_any(Problem(source, f"${{{name}}} has no value", remedy) for name, source in unset.items())

    def _beside(self, stem: str) -> list[Path]:
        return [path for suffix in SUFFIXES if (path := self._path.parent / f"{stem}{suffix}").exists()]

    def _note_use(self, name: str) -> None:
        if path := self._encrypted_in.get(name):
            # Filled into the text, it may become a list, or a number with another spelling.
            parts = [part.strip(" []{}\"'") for part in self._values[name].split(",")]
            for form in (self._values[name], *parts, *map(respelt_word, parts)):
                self.sources.taint(form, path)
