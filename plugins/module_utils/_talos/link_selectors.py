"""Whether a selector in a config matches a link, as the machine's LinkStatus describes it."""

import ast
import re

from .._base.yaml_text import Document

# The keys of a v1alpha1 deviceSelector are those of the LinkStatus.
DEVICE_PATTERNS = ("hardwareAddr", "permanentAddr", "pciID", "driver", "busPath")
CEL_ADDRESSES = {"mac(link.hardware_addr)": "hardwareAddr", "mac(link.permanent_addr)": "permanentAddr"}
CEL_TEXTS = CEL_ADDRESSES | {
    "link.bus_path": "busPath",
    "link.driver": "driver",
    "link.kind": "kind",
    "link.pciid": "pciID",
    "link.product": "product",
    "link.product_id": "productID",
    "link.vendor": "vendor",
    "link.vendor_id": "vendorID",
}
# Outside its strings, this part of CEL differs from Python in three operators. `~` binds as tightly as `!`.
CEL_OPERATOR = re.compile(r"""("(?:\\.|[^"])*"|'(?:\\.|[^'])*'|!=)|&&|\|\||!|\n""")
AS_PYTHON = {"&&": " and ", "||": " or ", "!": "~", "\n": " "}
TEXT_METHODS = {"startsWith": str.startswith, "endsWith": str.endswith, "contains": str.__contains__}


def is_physical(link: Document) -> bool:
    return link.get("type") == "ether" and not link.get("kind")


def device_selector_matches(selector: Document, link: Document) -> bool:
    verdicts = [_glob(str(selector[key]), link.get(key) or "") for key in DEVICE_PATTERNS if selector.get(key)]
    if selector.get("physical") is not None:
        verdicts.append(selector["physical"] == is_physical(link))
    return bool(verdicts) and all(verdicts)


def expression_matches(expression: str, link: Document) -> bool | None:
    """Return None if the verdict depends on a part of the CEL expression that only Talos can evaluate."""
    source = CEL_OPERATOR.sub(lambda token: token[1] or AS_PYTHON[token[0]], expression)
    try:
        return _verdict(ast.parse(source.strip(), mode="eval").body, link)
    except SyntaxError:
        return None


def _verdict(term: ast.expr, link: Document) -> bool | None:
    match term:
        case ast.BoolOp():
            decisive = isinstance(term.op, ast.Or)
            verdicts = [_verdict(each, link) for each in term.values]
            if decisive in verdicts:
                return decisive
            return None if None in verdicts else not decisive
        case ast.UnaryOp(op=ast.Invert()):
            verdict = _verdict(term.operand, link)
            return None if verdict is None else not verdict
        case ast.Name(id="true" | "false"):
            return term.id == "true"
    try:
        return _compares_text(term, link)
    except KeyError:
        return None


def _compares_text(term: ast.expr, link: Document) -> bool | None:
    """Raise KeyError for an operand or a method that is not known."""

    def text(operand: ast.expr) -> str:
        if isinstance(operand, ast.Constant) and isinstance(operand.value, str):
            return operand.value
        return str(link.get(CEL_TEXTS[ast.unparse(operand)]) or "")

    match term:
        case ast.Compare(ops=[ast.Eq() | ast.NotEq() as sign], comparators=[other]):
            return (text(term.left) == text(other)) == isinstance(sign, ast.Eq)
        case ast.Compare(ops=[ast.In()], comparators=[ast.List() as choices]):
            return text(term.left) in [text(choice) for choice in choices.elts]
        case ast.Call(func=ast.Name(id="glob"), args=[pattern, subject]):
            return _glob(text(pattern), text(subject))
        case ast.Call(func=ast.Attribute() as method, args=[argument]):
            return TEXT_METHODS[method.attr](text(method.value), text(argument))
    return None


def _glob(pattern: str, text: str) -> bool:
    """Talos knows only `*`, and tells upper from lower case."""
    return re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text) is not None
