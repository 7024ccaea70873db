"""A talenv file. talhelper reads it as dotenv, where all is text, and `NAME=value` is as good as `NAME: value`."""

import re

from ...._base.errors import Problem, Refusal, certain

SKIPPED = re.compile(r"(?:\s|#.*|^---$)*", re.MULTILINE)
ENTRY = re.compile(
    r"(?:export[ \t]+)?(?P<name>[\w. ]*?)[ \t]*[=:][ \t]*"
    r"""(?:(?P<quote>["'])(?P<quoted>(?s:.)*?)(?<!\\)(?P=quote)|(?P<bare>(?!["']).*))"""
)
# Only a name in capitals is one, and only an earlier entry of the same file gives it a value.
REFERENCE = re.compile(r"(?P<escape>\\)?\$\(?\{?(?P<name>[A-Z0-9_]+)?\}?")
ESCAPE = re.compile(r"\\(.)")


def parse_dotenv(text: str, source: str) -> dict[str, str]:
    values: dict[str, str] = {}

    def expanded(match: re.Match[str]) -> str:
        return match[0][1:] if match["escape"] else values.get(match["name"], "") if match["name"] else match[0]

    position = 0
    while (position := certain(SKIPPED.match(text, position)).end()) < len(text):
        if not (entry := ENTRY.match(text, position)):
            cause = f"line {text.count(chr(10), 0, position) + 1} is no variable, so talhelper would ignore the file"
            raise Refusal(Problem(source, cause, "Write each as NAME: value."))
        if entry["quote"] == "'":
            value = entry["quoted"].strip("'")
        elif entry["quote"]:
            value = REFERENCE.sub(expanded, ESCAPE.sub(_unescaped, entry["quoted"].strip('"')))
        else:
            value = REFERENCE.sub(expanded, re.sub(r"^(.*)[ \t]#.*$", r"\1", entry["bare"]).strip())
        values[entry["name"]], position = value, entry.end()
    return values


def _unescaped(match: re.Match[str]) -> str:
    return {"n": "\n", "r": "\r", "$": match[0]}.get(match[1], match[1])
