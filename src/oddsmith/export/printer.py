"""What the text targets share: turning a graph into named steps, with no more brackets than are needed."""

import re
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple

from oddsmith.base.graph import Node, ScoringGraph
from oddsmith.base.words import printable

WIDTH = 100
# How tightly an expression holds together: not at all, as each operator does, or like a name.
LOOSE = 0
_BINDING = {"or": 1, "and": 2, "<": 3, "<=": 3, ">": 3, ">=": 3, "==": 3, "+": 4, "-": 4, "*": 5, "/": 5}
ATOM = 9
# Parsers refuse long flat sums (SQLite and DuckDB at 1,000 terms) and deep brackets (SQLite at about 30).
_LONGEST_SUM = 50
_DEEPEST = 6


class Code(NamedTuple):
    """An expression in the target's language.

    Attributes:
        text: Its source.
        binding: How tightly it holds together.
        depth: How deeply its operations nest.
        layer: The length of the chain of steps behind it.
    """

    text: str
    binding: int = ATOM
    depth: int = 0
    layer: int = 0

    def within(self, binding: int) -> str:
        """Its text beside an operator that binds so tightly, in brackets if need be."""
        return self.text if self.binding >= binding else bracketed(self.text)


class Statement(NamedTuple):
    """A step of the exported program. It needs only steps of lower layers."""

    name: str
    text: str
    layer: int


# From a node and the code of each of its arguments to the node's own code.
Writer = Callable[..., Code]


class Printer(ABC):
    """Turns a graph into `steps`, and the code of its `outputs`.

    An operation is written by its method in `writers`, or else from its template, or else as an infix
    operator. The template of `max`, which has any number of arguments, is just a function's name.

    Attributes:
        templates: By operation, with `{0}` and so on for the arguments.
        symbols: The infix operators that the target spells otherwise than the graph does.
        prefix: What starts the name of every step.
    """

    templates: ClassVar[dict[str, str]]
    symbols: ClassVar[dict[str, str]] = {}
    prefix: ClassVar[str] = ""

    def __init__(self, graph: ScoringGraph) -> None:
        self.steps: list[Statement] = []
        self._taken: Counter[str] = Counter()
        writers = self.writers()
        nodes = graph.nodes()
        uses = Counter(argument for node in nodes for argument in node.arguments)
        uses.update(graph.outputs.values())
        codes: dict[Node, Code] = {}
        for node in nodes:
            write = writers.get(node.operation, self._write_plainly)
            code = write(node, *(codes[argument] for argument in node.arguments))
            if node.name or uses[node] > 1 or code.depth > _DEEPEST:
                code = self.hold(code, node.name or "part")
            codes[node] = code
        self.outputs = {name: codes[node] for name, node in graph.outputs.items()}

    def writers(self) -> dict[str, Writer]:
        """The operations that need more than a template. Each target adds its own."""
        return {
            "constant": self._write_constant,
            "max": self._write_max,
            "cell": self._write_cell,
            "sum": self._write_sum,
        }

    @abstractmethod
    def constant(self, value: float) -> str:
        """A number in the target's language, which reads back as the same double."""

    def identifier(self, name: str) -> str:
        """A name of plain letters that nothing else has. It starts with a word of ours."""
        plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        stem = "_".join(re.findall("[a-z0-9]+", plain))[:48].rstrip("_")
        self._taken[stem] += 1
        if self._taken[stem] == 1:
            return self.prefix + stem
        return f"{self.prefix}{stem}__{self._taken[stem]}"

    def hold(self, code: Code, name: str = "part") -> Code:
        """Work it out once, in a step of its own. Names and constants are left as they are."""
        if not code.depth:
            return code
        self.steps.append(Statement(self.identifier(name), code.text, code.layer + 1))
        return Code(self.steps[-1].name, layer=code.layer + 1)

    def fill(self, template: str, *arguments: Code) -> Code:
        """Put arguments into a template. `{0}` is bracketed as need be, and `{0.text}` never.

        An argument that the template repeats gets a step, so that it is worked out once.
        """
        held = []
        for place, argument in enumerate(arguments):
            is_repeated = len(re.findall(rf"\{{{place}[.}}]", template)) > 1
            held.append(self.hold(argument) if is_repeated else argument)
        return joined(template.format(*map(_Argument, held)), held)

    def infix(self, operation: str, arguments: Sequence[Code]) -> Code:
        """The arguments with an operator between them, to be worked out from the left."""
        binding = _BINDING[operation]
        first, *rest = arguments
        parts = [first.within(binding), *(each.within(binding + 1) for each in rest)]
        return joined(f" {self.symbols.get(operation, operation)} ".join(parts), arguments, binding)

    def _write_plainly(self, node: Node, *arguments: Code) -> Code:
        if node.operation in self.templates:
            return self.fill(self.templates[node.operation], *arguments)
        return self.infix(node.operation, arguments)

    def _write_constant(self, node: Node) -> Code:
        return Code(self.constant(node.data))

    def _write_max(self, node: Node, *values: Code) -> Code:
        return joined(self.templates["max"] + bracketed(packed(each.text for each in values)), values)

    def _write_cell(self, node: Node, row: Code, column: Code) -> Code:
        return self.infix("+", [self.infix("*", [row, Code(str(node.data))]), column])

    def _write_sum(self, node: Node, *terms: Code) -> Code:
        """A long sum is bracketed in runs, since parsers limit its length."""
        texts = [term.within(_BINDING["*"]) for term in terms]
        while len(texts) > 1:
            starts = range(0, len(texts), _LONGEST_SUM)
            texts = [bracketed(_added(texts[start : start + _LONGEST_SUM])) for start in starts]
        return joined(texts[0], terms)


class _Argument(NamedTuple):
    """Code in a template, which brackets itself when it is formatted."""

    code: Code

    @property
    def text(self) -> str:
        """The code without brackets."""
        return self.code.text

    def __format__(self, _: str) -> str:
        return self.code.within(ATOM)


def _added(terms: list[str]) -> str:
    rest = [f"- {term[1:]}" if term.startswith("-") else f"+ {term}" for term in terms[1:]]
    separator = "\n" if len(terms) > 2 else " "
    return separator.join([terms[0], *rest])


def joined(text: str, parts: Sequence[Code], binding: int = ATOM) -> Code:
    """Code that is made of other code."""
    depth = max((each.depth for each in parts), default=0)
    return Code(text, binding, depth + 1, max((each.layer for each in parts), default=0))


def indented(text: str) -> str:
    """Indent every line. A user's text never holds a line end by the time it is code."""
    return "\n".join(f"    {line}" if line else "" for line in text.split("\n"))


def bracketed(text: str, brackets: str = "()") -> str:
    """The text in brackets, which get lines of their own if it has several."""
    if "\n" in text:
        text = f"\n{indented(text)}\n"
    return brackets[0] + text + brackets[1]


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
    """Paragraphs as comment lines that start with `mark`."""
    lines = [line for text in paragraphs for line in textwrap.wrap(remark(text), WIDTH) or [""]]
    return "\n".join(f"{mark} {line}".rstrip() for line in lines)
