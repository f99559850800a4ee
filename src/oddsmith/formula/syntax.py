"""Formula text to a tree, with R's precedence. What the tree means is decided elsewhere."""

import re
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

from msgspec import Struct

from oddsmith.base.errors import FormulaError, LimitError
from oddsmith.base.records import replace

LONGEST_FORMULA = 100_000
DEEPEST_NESTING = 20

_GRAMMAR = r"""
formula: comparison "~" comparison
?comparison: sum (COMPARE sum)?          -> chain
?sum: product (SIGN product)*            -> chain
?product: interaction (TIMES interaction)* -> chain
?interaction: signed (COLON signed)*     -> chain
?signed: power | SIGN power              -> sign
?power: atom (POWER exponent)?           -> chain
?exponent: atom | SIGN atom              -> sign
?atom: NAME                              -> name
     | QUOTED                            -> quoted
     | NUMBER                            -> number
     | TEXT                              -> text
     | "."                               -> dot
     | NAME "(" (argument ("," argument)*)? ")" -> call
     | "[" argument ("," argument)* "]"  -> vector
     | "(" comparison ")"                -> bracket
     | "(" comparison BAR comparison ")" -> bar
?argument: comparison | NAME "=" comparison -> keyword

COMPARE: /<=|>=|==|!=|<|>/
SIGN: /[+-]/
POWER.2: /\^|\*\*/
TIMES: /[*\/]/
COLON: ":"
BAR: /\|\|?/
NAME: /[^\W\d][\w.]*/
QUOTED: /`(?:[^`]|``)+`/
NUMBER.2: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
TEXT: /"[^"]*"|'[^']*'/
%ignore /\s+/
"""


class Syntax(Struct, frozen=True):
    """A node of a formula's tree.

    `kind` is name, number, text, dot, call, keyword, bracket, bar, sign or chain. A bar is `(x | g)`.
    In a chain, `operators[i]` stands between `children[i]` and `children[i + 1]`.
    """

    kind: str
    text: str = ""
    children: tuple["Syntax", ...] = ()
    operators: tuple[str, ...] = ()

    def __str__(self) -> str:
        """The text in its standard spacing, which names a variable."""
        parts = [str(child) for child in self.children]
        match self.kind:
            case "text":
                return f'"{self.text}"'
            case "call" | "bracket":
                return f"{self.text}({', '.join(parts)})"
            case "bar":
                return f"({parts[0]} {self.text} {parts[1]})"
            case "keyword":
                return f"{self.text}={parts[0]}"
            case "sign":
                return self.text + parts[0]
            case "chain":
                joints = [operator if operator in ":^" else f" {operator} " for operator in self.operators]
                return parts[0] + "".join(joint + part for joint, part in zip(joints, parts[1:], strict=True))
        return self.text

    def typed(self) -> str:
        """The same with backticks, so that it can be read again whatever its columns are called."""
        return str(self._with_backticks())

    def _with_backticks(self) -> "Syntax":
        if self.kind == "name":
            return replace(self, text=quoted(self.text))
        return replace(self, children=tuple(child._with_backticks() for child in self.children))


def quoted(name: str) -> str:
    """A column's name as it must be typed in a formula."""
    if re.fullmatch(r"[^\W\d][\w.]*", name):
        return name
    return "`" + name.replace("`", "``") + "`"


@lru_cache(maxsize=64)
def parse(formula: str) -> tuple[Syntax, Syntax]:
    """The trees on the left and on the right of the tilde."""
    from lark import UnexpectedInput, UnexpectedToken

    _check_size(formula)
    try:
        left, right = _parser().parse(formula)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        start = error.pos_in_stream or 0
        place = "it ends too soon" if ended else f"it goes wrong at {formula[start : start + 20]!r}"
        if formula[start : start + 1] == "|" and not ended:
            raise FormulaError(
                f"Can't read the formula {formula[:80]!r}: {place}. A bar belongs in brackets of its own, "
                "as in y ~ age + (1 | site)."
            ) from None
        raise FormulaError(
            f"Can't read the formula {formula[:80]!r}: {place}. Write it like y ~ age + site, "
            "with backticks around a name that has spaces or signs: `net income`."
        ) from None
    return left, right


def _check_size(formula: str) -> None:
    if len(formula) > LONGEST_FORMULA:
        raise LimitError(
            f"The formula has {len(formula):,} characters, and the limit is {LONGEST_FORMULA:,}. "
            "Use . for all columns, or a column group."
        )
    brackets = re.findall(r"[][()]", re.sub(r"`[^`]*`|\"[^\"]*\"|'[^']*'", "", formula))
    depth = max(accumulate(1 if bracket in "([" else -1 for bracket in brackets), default=0)
    if depth > DEEPEST_NESTING:
        raise LimitError(
            f"The formula nests brackets {depth} deep, and the limit is {DEEPEST_NESTING}. "
            "Compute that column before fitting."
        )


class _Builder:
    """Builds the tree. Lark calls the method that is named after each rule of the grammar."""

    def formula(self, parts: list[Any]) -> list[Syntax]:
        """The two sides."""
        return parts

    def chain(self, parts: list[Any]) -> Any:
        """Operands with operators between them. One alone needs no node."""
        operators = tuple("^" if operator == "**" else str(operator) for operator in parts[1::2])
        return Syntax("chain", "", tuple(parts[::2]), operators) if operators else parts[0]

    def sign(self, parts: list[Any]) -> Syntax:
        """A leading + or -."""
        return Syntax("sign", str(parts[0]), (parts[1],))

    def name(self, parts: list[Any]) -> Syntax:
        """A plain name."""
        return Syntax("name", str(parts[0]))

    def quoted(self, parts: list[Any]) -> Syntax:
        """A name in backticks."""
        return Syntax("name", parts[0][1:-1].replace("``", "`"))

    def number(self, parts: list[Any]) -> Syntax:
        """A number without its sign."""
        return Syntax("number", str(parts[0]))

    def text(self, parts: list[Any]) -> Syntax:
        """Text in quotes."""
        return Syntax("text", parts[0][1:-1])

    def dot(self, parts: list[Any]) -> Syntax:
        """The dot that stands for all other columns."""
        return Syntax("dot", ".")

    def call(self, parts: list[Any]) -> Syntax:
        """A function with its arguments."""
        return Syntax("call", str(parts[0]), tuple(parts[1:]))

    def vector(self, parts: list[Any]) -> Syntax:
        """[1, 2] is R's c(1, 2)."""
        return Syntax("call", "c", tuple(parts))

    def bracket(self, parts: list[Any]) -> Syntax:
        """Round brackets."""
        return Syntax("bracket", "", tuple(parts))

    def bar(self, parts: list[Any]) -> Syntax:
        """A random term: its slopes, one bar or two, and its groups."""
        return Syntax("bar", str(parts[1]), (parts[0], parts[2]))

    def keyword(self, parts: list[Any]) -> Syntax:
        """An argument given by name."""
        return Syntax("keyword", str(parts[0]), (parts[1],))


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, start="formula", parser="lalr", transformer=_Builder())
