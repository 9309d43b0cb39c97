"""Parses row conditions. Python's parser builds the syntax tree, which is never compiled or executed."""

import ast
import re
from dataclasses import dataclass

from sweep.config.data import Constant
from sweep.errors import InputError

MAX_TOKENS = 20_000
MAX_DEPTH = 50

_TOKEN = re.compile(
    r"""\s*(?:`(?P<quoted>[^`]+)`|(?P<text>"[^"]*"|'[^']*')"""
    r"|(?P<number>[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)(?![\w.])"
    r"|(?P<word>\w[\w.]*)|(?P<sign>[<>=!]=|<>|&&|\|\||[<>=!&|()\[\],]))"
)
_SYMBOL_ALIASES = {"=": "==", "<>": "!=", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not"}
_KEYWORDS = {"and", "or", "not", "in", "is"}
_OPERATORS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "not in",
    ast.Is: "is",
    ast.IsNot: "is not",
}
_REVERSED_OPERATORS = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass(frozen=True)
class Comparison:
    """Compares a `column` with `constants`."""

    column: str
    operator: str  # "in", "<", "<=", ">", ">=" or "missing"
    constants: tuple[Constant, ...] = ()


@dataclass(frozen=True)
class Logic:
    """Applies a boolean `operator` to the conditions in `parts`."""

    operator: str  # "and", "or" or "not"
    parts: tuple[Comparison | Logic, ...]


Condition = Comparison | Logic


def parse_condition(expression: str, study_key: str) -> Condition:
    """Parse `expression`, or raise InputError that names `study_key`, the setting that contains it."""
    try:
        return _Parser(expression).condition
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(
            f"{study_key} is not understood: {expression[:200]!r}. Compare columns with constants, as in "
            "age >= 18 and (sex == 'male' or `ward no` in [1, 2]) and lvef is not missing. "
            "Text goes in quotes, and a name with spaces or symbols in backquotes."
        ) from error


def list_columns(condition: Condition) -> list[str]:
    """List the column names in `condition`, with repetitions."""
    if isinstance(condition, Comparison):
        return [condition.column]
    return [name for part in condition.parts for name in list_columns(part)]


class _Parser:
    """Replaces names and constants by placeholders, so that Python's syntax for them does not apply."""

    def __init__(self, expression: str) -> None:
        self.columns: dict[str, str] = {}
        self.constants: dict[str, Constant] = {}
        tokens: list[str] = []
        offset, end = 0, len(expression.rstrip())
        while offset < end:
            if not (token := _TOKEN.match(expression, offset)) or len(tokens) > MAX_TOKENS:
                raise ValueError(f"invalid token at offset {offset}")
            tokens.append(self._translate_token(token, f"_{len(tokens)}"))
            offset = token.end()
        self.condition = self._parse_node(ast.parse(" ".join(tokens), mode="eval").body, 0)

    def _translate_token(self, token: re.Match[str], placeholder: str) -> str:
        word = (token["word"] or "").lower()
        if token["sign"]:
            return _SYMBOL_ALIASES.get(token["sign"], token["sign"])
        if word in _KEYWORDS:
            return word
        if token["text"]:
            self.constants[placeholder] = token["text"][1:-1]
        elif number := token["number"]:
            self.constants[placeholder] = int(number) if number.lstrip("+-").isdigit() else float(number)
        elif word in ("true", "false"):
            self.constants[placeholder] = word == "true"
        else:
            self.columns[placeholder] = token["quoted"] or token["word"]
        return placeholder

    def _parse_node(self, node: ast.expr, depth: int) -> Condition:
        match node:
            case _ if depth > MAX_DEPTH:
                raise ValueError(f"nesting exceeds MAX_DEPTH = {MAX_DEPTH}")
            case ast.BoolOp(op, values):
                parts = tuple(self._parse_node(value, depth + 1) for value in values)
                return Logic("and" if isinstance(op, ast.And) else "or", parts)
            case ast.UnaryOp(ast.Not(), operand):
                return Logic("not", (self._parse_node(operand, depth + 1),))
            case ast.Compare(left, ops, comparators):
                operand_pairs = zip([left, *comparators], ops, comparators, strict=False)
                parts = tuple(self._parse_comparison(lhs, _OPERATORS[type(op)], rhs) for lhs, op, rhs in operand_pairs)
                return parts[0] if len(parts) == 1 else Logic("and", parts)
        raise ValueError("not a condition")

    def _parse_comparison(self, left: ast.expr, operator: str, right: ast.expr) -> Condition:
        if operator in _REVERSED_OPERATORS and getattr(right, "id", None) in self.columns:
            left, operator, right = right, _REVERSED_OPERATORS[operator], left
        column = self._get_column(left)
        if operator in ("is", "is not"):
            if self._get_column(right).lower() != "missing":
                raise ValueError("'is' must be followed by 'missing'")
            comparison = Comparison(column, "missing")
        elif operator in ("in", "not in", "==", "!="):
            constant_nodes = right.elts if isinstance(right, ast.List | ast.Tuple) and "in" in operator else [right]
            comparison = Comparison(column, "in", tuple(map(self._get_constant, constant_nodes)))
        else:
            comparison = Comparison(column, operator, (self._get_constant(right),))
        return Logic("not", (comparison,)) if operator in ("is not", "not in", "!=") else comparison

    def _get_column(self, node: ast.expr) -> str:
        if isinstance(node, ast.Name) and node.id in self.columns:
            return self.columns[node.id]
        raise ValueError("not a column")

    def _get_constant(self, node: ast.expr) -> Constant:
        if isinstance(node, ast.Name) and node.id in self.constants:
            return self.constants[node.id]
        raise ValueError("not a constant")
