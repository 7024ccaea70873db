"""A Go template as Jinja, for the actions and functions that patches commonly use."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce

ACTION = re.compile(r"""\{\{(-\s)?\s*(/\*.*?\*/|(?:"(?:\\.|[^"\\])*"|`[^`]*`|.)*?)\s*?(\s-)?\}\}""", re.DOTALL)
TOKEN = re.compile(r"""\s*("(?:\\.|[^"\\])*"|`[^`]*`|:=|[(|,]|\)(?:\.\w+)*|[^\s()|,:=]+|\S)""")
JINJA_OPENERS = re.compile(r"\{[%#]|\{$")
NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?")
ROOT = "$"
# topf's names, and the inventory's for the same.
FIELDS = {
    "ClusterName": "talos_cluster_name",
    "ClusterEndpoint": "talos_endpoint",
    "KubernetesVersion": "talos_kubernetes_version",
    "TalosVersion": "talos_version",
    "SchematicID": "topf_schematic_id",
    "Data": "topf_data",
    "Node.Host": "inventory_hostname",
    "Node.IP": "ansible_host",
    "Node.IP.String": "ansible_host",
    "Node.Role": "topf_role",
    "Node.Data": "topf_node_data",
}
COMPARISONS = {"ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
# By name and number of arguments. A pipe gives the last.
FUNCTIONS = {
    **{(name, 2): f"({{0}} {sign} {{1}})" for name, sign in COMPARISONS.items()},
    **{(name, 2): f"({{0}} | int {sign} {{1}} | int)" for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))},
    **{(name, 1): f"({{0}} | {name})" for name in ("lower", "upper", "trim", "int", "first", "last")},
    ("not", 1): "(not {0})",
    ("empty", 1): "(not {0})",
    ("len", 1): "({0} | length)",
    ("toString", 1): "({0} | string)",
    ("quote", 1): "({0} | string | to_json(ensure_ascii=false))",
    ("squote", 1): '("\'" ~ {0} | string ~ "\'")',
    ("toJson", 1): "({0} | to_json(ensure_ascii=false, sort_keys=true, separators=',:'))",
    ("b64enc", 1): "({0} | b64encode)",
    ("b64dec", 1): "({0} | b64decode)",
    ("env", 1): "lookup('env', {0})",
    ("default", 2): "({1} or {0})",
    ("ternary", 3): "({0} if {2} else {1})",
    ("hasKey", 2): "({1} in {0})",
    ("has", 2): "({0} in {1})",
    ("contains", 2): "({0} in {1})",
    ("get", 2): "{0}.get({1}, '')",
    ("hasPrefix", 2): "{1}.startswith({0})",
    ("hasSuffix", 2): "{1}.endswith({0})",
    ("trimPrefix", 2): "{1}.removeprefix({0})",
    ("trimSuffix", 2): "{1}.removesuffix({0})",
    ("replace", 3): "{2}.replace({0}, {1})",
    ("splitList", 2): "{1}.split({0})",
    ("join", 2): "({1} | join({0}))",
    ("indent", 2): "({1} | indent({0}, true, true))",
    ("nindent", 2): "('\\n' ~ {1} | indent({0}, true, true))",
}


class Untranslatable(Exception):
    """The message names the construct that cannot be translated."""


@dataclass
class _Block:
    end: str
    # What `.` stands for, and what it stood for outside.
    dot: str
    outer: str


@dataclass
class Translator:
    # Whether an expression is known to give a truth value, which Jinja would print with a capital.
    is_boolean: Callable[[str], bool]
    _blocks: list[_Block] = field(default_factory=list)
    _tokens: list[str] = field(default_factory=list)
    _variables: set[str] = field(default_factory=set)

    def translate(self, template: str) -> str:
        parts, position = [], 0
        for action in ACTION.finditer(template):
            parts += [_literal(template[position : action.start()]), *self._tags(action, template[action.end() :])]
            position = action.end()
        if self._blocks or "{{" in template[position:]:
            raise Untranslatable("an action or a block that does not end")
        return "".join([*parts, _literal(template[position:])])

    def _tags(self, action: re.Match[str], rest: str) -> Iterator[str]:
        body = action[2].strip()
        left = "-" if action[1] else ""
        trim = "-" if action[3] else ""
        # Ansible would eat the newline after a tag, and Go does not.
        right = "+" if not trim and rest.startswith("\n") else trim
        if body.startswith("/*"):
            yield f"{{#{left} {body[2:-2].strip().replace('#}', '# }')} {right}#}}"
            return
        self._tokens = TOKEN.findall(body)
        if statements := self._statements():
            yield f"{{%{left} {' %}{% '.join(statements)} {right}%}}"
        else:
            value = self._pipeline()
            shown = f"{value} | lower" if self.is_boolean(value) else _bare(value)
            yield f"{{{{{left} {shown} {trim}}}}}"
        if self._tokens:
            raise Untranslatable(f"the unexpected {self._tokens[0]}")

    @property
    def _dot(self) -> str:
        return self._blocks[-1].dot if self._blocks else ROOT

    def _statements(self) -> list[str]:
        if self._take("end") and self._blocks:
            return [self._blocks.pop().end]
        if self._take("else") and self._blocks:
            self._blocks[-1].dot = self._blocks[-1].outer
            return [f"elif {_bare(self._pipeline())}" if self._take("if") else "else"]
        if self._take("range"):
            return [self._range()]
        if keyword := self._take("if") or self._take("with"):
            value = self._pipeline()
            self._blocks.append(_Block("endif", value if keyword == "with" else self._dot, self._dot))
            return [f"if {_bare(value)}"]
        if names := self._declared():
            # In Go it would end with its block, and in Jinja not with an `if`.
            if self._blocks and names[0] in self._variables:
                raise Untranslatable("a variable that hides another")
            self._variables.add(names[0])
            return [f"set {names[0]} = {_bare(self._pipeline())}"]
        return []

    def _range(self) -> str:
        """Go takes a mapping's values, in the order of its keys."""
        names, value = self._declared() or [f"item{len(self._blocks) or ''}"], self._pipeline()
        self._blocks.append(_Block("endfor", names[-1], self._dot))
        if len(names) == 1:
            return f"for {names[0]} in ({value} | dictsort(true) | map('last') if {value} is mapping else {value})"
        pairs = f"{value} | dictsort(true) if {value} is mapping else range({value} | length) | zip({value})"
        return f"for {', '.join(names)} in ({pairs})"

    def _declared(self) -> list[str]:
        if ":=" not in self._tokens:
            return []
        end = self._tokens.index(":=")
        names, self._tokens = self._tokens[:end:2], self._tokens[end + 1 :]
        return [self._operand(name) for name in names]

    def _pipeline(self) -> str:
        value = self._command([])
        while self._take("|"):
            value = self._command([value])
        return value

    def _command(self, piped: list[str]) -> str:
        first = self._tokens[0] if self._tokens else ""
        name = self._tokens.pop(0) if first[:1].isalpha() and first not in ("true", "false") else None
        arguments = []
        while self._tokens and self._tokens[0][0] not in "|)":
            arguments.append(self._operand(self._tokens.pop(0)))
        if name:
            return _call(name, [*arguments, *piped])
        if len(arguments) != 1 or piped:
            raise Untranslatable("an action that is no value and no call")
        return arguments[0]

    def _operand(self, token: str) -> str:
        if token == "(":
            value = self._pipeline()
            if not self._tokens:
                raise Untranslatable("a bracket that does not close")
            return _reach(value, self._tokens.pop(0).split(".")[1:])
        if token[0] in '"`':
            return json.dumps(token[1:-1], ensure_ascii=False) if token[0] == "`" else token
        if token in ("true", "false") or NUMBER.fullmatch(token):
            return token
        start, *names = token.rstrip(".").split(".")
        if start and start[0] != ROOT:
            raise Untranslatable(f"the word {token}")
        return _reach(f"{start[1:]}_" if start[1:] else start or self._dot, names)

    def _take(self, token: str) -> str | None:
        return self._tokens.pop(0) if self._tokens[:1] == [token] else None


def _reach(value: str, names: list[str]) -> str:
    if value == ROOT:
        length = next((length for length in (3, 2, 1) if ".".join(names[:length]) in FIELDS), None)
        if length is None:
            raise Untranslatable(f"the field .{'.'.join(names)}")
        value, names = FIELDS[".".join(names[:length])], names[length:]
    return value + "".join(f"['{name}']" if hasattr(dict, name) else f".{name}" for name in names)


def _call(name: str, arguments: list[str]) -> str:
    first, rest = arguments[0] if arguments else "", arguments[1:]
    if name in ("and", "or") and first:
        return f"({f' {name} '.join(arguments)})"
    if name == "eq" and rest:
        return f"({first} == {rest[0]})" if len(rest) == 1 else f"({first} in [{', '.join(rest)}])"
    if name == "list":
        return f"[{', '.join(arguments)}]"
    if name == "index" and rest:
        return reduce(_item, rest, first)
    if name == "printf" and first.startswith('"') and not re.search(r"%(?!%|[sv]|0?\d*d)", first.replace("%%", "")):
        return f"({first.replace('%v', '%s')} | format({', '.join(rest)}))"
    if (name, len(arguments)) not in FUNCTIONS:
        raise Untranslatable(f"the function {name}")
    return FUNCTIONS[name, len(arguments)].format(*arguments)


def _item(value: str, key: str) -> str:
    """A key that a mapping lacks gives nothing, and is no error."""
    if key.isdecimal() or key.startswith('"'):
        return f"{value}[{key}]" if key.isdecimal() else f"{value}.get({key})"
    return f"({value}.get({key}) if {value} is mapping else {value}[{key}])"


def _bare(expression: str) -> str:
    """Strip a pair of brackets around the whole expression."""
    inner = expression[1:-1]
    is_bracketed = expression.startswith("(") and expression.endswith(")")
    return inner if is_bracketed and not {"(", ")"} & set(inner) else expression


def _literal(text: str) -> str:
    return JINJA_OPENERS.sub(lambda opener: f"{{{{ '{opener[0]}' }}}}", text)
