"""What the text targets share: turning a graph into named steps, with no more brackets than are needed."""

import re
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from oddsmith.base.graph import Node, ScoringGraph
from oddsmith.base.words import printable

LOOSE, ATOM = 0, 9
WIDTH = 100
_BINDING = {"or": 1, "and": 2, "<": 3, "<=": 3, ">": 3, ">=": 3, "==": 3, "+": 4, "-": 4, "*": 5, "/": 5}
_METHODS = {"*": "product", "/": "quotient", "^": "power"}
_METHODS |= dict.fromkeys(("<", "<=", ">", ">=", "=="), "comparison")
# Parsers refuse long flat sums (SQLite and DuckDB at 1,000 terms) and deep brackets (SQLite at about 30).
_LONGEST_SUM = 50
_DEEPEST = 6


class Code(NamedTuple):
    """`binding` says how tightly it holds together. `layer` is the length of the chain of steps behind it."""

    text: str
    binding: int = ATOM
    depth: int = 0
    layer: int = 0

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else bracketed(self.text)


class Assignment(NamedTuple):
    name: str
    text: str
    layer: int


class Printer(ABC):
    """A target gives `templates`, and a method named `write_OPERATION` for whatever a template can't do.

    The template of `max`, which has any number of arguments, is a function's name.
    """

    templates: ClassVar[dict[str, str]]
    symbols: ClassVar[dict[str, str]] = {}
    prefix: ClassVar[str] = ""

    def __init__(self, formula: ScoringGraph) -> None:
        self.steps: list[Assignment] = []
        self._taken: Counter[str] = Counter()
        nodes = formula.nodes()
        uses = Counter([*(each for node in nodes for each in node.arguments), *formula.outputs.values()])
        codes: dict[Node, Code] = {}
        for node in nodes:
            code = self._write(node, [codes[each] for each in node.arguments])
            if node.name or uses[node] > 1 or code.depth > _DEEPEST:
                code = self.hold(code, node.name or "part")
            codes[node] = code
        self.outputs = {name: codes[node] for name, node in formula.outputs.items()}

    @abstractmethod
    def constant(self, value: float) -> str: ...

    def identifier(self, name: str) -> str:
        """A name of plain letters that nothing else has. It starts with a word of ours."""
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        stem = "_".join(re.findall("[a-z0-9]+", plain))[:48].rstrip("_")
        self._taken[stem] += 1
        return self.prefix + (stem if self._taken[stem] == 1 else f"{stem}__{self._taken[stem]}")

    def hold(self, code: Code, name: str = "part") -> Code:
        """Work it out once, in a step of its own. Names and constants are left as they are."""
        if not code.depth:
            return code
        self.steps.append(Assignment(self.identifier(name), code.text, code.layer + 1))
        return Code(self.steps[-1].name, layer=code.layer + 1)

    def fill(self, template: str, *arguments: Code) -> Code:
        """A repeated argument gets a step. `{0}` is bracketed as need be, `{0.text}` never."""
        held = [
            self.hold(each) if len(re.findall(rf"\{{{place}[.}}]", template)) > 1 else each
            for place, each in enumerate(arguments)
        ]
        return joined(template.format(*map(_Argument, held)), held)

    def infix(self, operation: str, arguments: Sequence[Code]) -> Code:
        binding, (first, *rest) = _BINDING[operation], arguments
        parts = [first.within(binding), *(each.within(binding + 1) for each in rest)]
        return joined(f" {self.symbols.get(operation, operation)} ".join(parts), arguments, binding)

    def _write(self, node: Node, arguments: list[Code]) -> Code:
        if method := getattr(self, f"write_{_METHODS.get(node.operation, node.operation)}", None):
            code: Code = method(node, *arguments)
            return code
        if node.operation in self.templates:
            return self.fill(self.templates[node.operation], *arguments)
        return self.infix(node.operation, arguments)

    def write_constant(self, node: Node) -> Code:
        return Code(self.constant(node.data))

    def write_max(self, node: Node, *values: Code) -> Code:
        return joined(self.templates["max"] + bracketed(packed(each.text for each in values)), values)

    def write_cell(self, node: Node, row: Code, column: Code) -> Code:
        return self.infix("+", [self.infix("*", [row, Code(str(node.data))]), column])

    def write_sum(self, node: Node, *terms: Code) -> Code:
        texts = [term.within(_BINDING["*"]) for term in terms]
        while len(texts) > 1:
            starts = range(0, len(texts), _LONGEST_SUM)
            texts = [bracketed(_added(texts[start : start + _LONGEST_SUM])) for start in starts]
        return joined(texts[0], terms)


class _Argument(NamedTuple):
    code: Code

    @property
    def text(self) -> str:
        return self.code.text

    def __format__(self, _: str) -> str:
        return self.code.within(ATOM)


def _added(terms: list[str]) -> str:
    rest = [f"- {term[1:]}" if term.startswith("-") else f"+ {term}" for term in terms[1:]]
    return ("\n" if len(terms) > 2 else " ").join([terms[0], *rest])


def joined(text: str, parts: Sequence[Code], binding: int = ATOM) -> Code:
    """Code that is made of other code."""
    depth = max((each.depth for each in parts), default=0)
    return Code(text, binding, depth + 1, max((each.layer for each in parts), default=0))


def indented(text: str) -> str:
    """Only our own line ends count: a user's text never holds one by the time it is code."""
    return "\n".join(line and "    " + line for line in text.split("\n"))


def bracketed(text: str, brackets: str = "()") -> str:
    opening, closing = brackets[0], brackets[1]
    return f"{opening}\n{indented(text)}\n{closing}" if "\n" in text else opening + text + closing


def packed(items: Iterable[str]) -> str:
    """Items with commas between, as many to a line as fit."""
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > WIDTH - 12:
            lines.append("")
        lines[-1] += f" {item}," if lines[-1] else f"{item},"
    return "\n".join(lines).removesuffix(",")


def remark(text: str) -> str:
    """Text that can end neither a comment nor a script element."""
    return re.sub("<(?=[!/a-zA-Z])", "< ", printable(text))


def comment(paragraphs: Iterable[str], mark: str) -> str:
    lines = [line for text in paragraphs for line in textwrap.wrap(remark(text), WIDTH) or [""]]
    return "\n".join(f"{mark} {line}".rstrip() for line in lines)
