"""A model as a Python module that needs only the standard library."""

import math
import re
import unicodedata
from functools import cache
from typing import Any, ClassVar

from oddsmith.base.graph import Node, ScoringGraph
from oddsmith.export.printer import Code, Writer, bracketed, comment, indented, packed
from oddsmith.export.programs import ProgramPrinter

_DOCSTRING = '''"""Scores one row with a fitted model. It needs Python 3.9 or later, and nothing else.

    from model import predict

    result = predict(row)
    result["probability"], result["decision"], result["problem"]

A row that can't be scored gets None for each, and its problem says why.
"""'''


@cache
def _currency_signs() -> str:
    """A class of characters for a regular expression."""
    signs = (sign for sign in map(chr, range(0x20000)) if unicodedata.category(sign) == "Sc")
    return f"[{''.join(signs)}]"


class _PythonPrinter(ProgramPrinter):
    """Python raises errors where the graph has nulls and infinities, so helpers guard the arithmetic."""

    runtime = "runtime.py"
    comment_mark = "#"
    branch = "{value} if {condition} else"
    templates: ClassVar = {
        **{name: f"_within(math.{name}, {{0.text}})" for name in ("log", "log10", "log2")},
        "log1p": "_within(math.log1p, {0.text}, edge=-1)",
        "sqrt": "_within(math.sqrt, {0.text}, at_edge=0)",
        "abs": "abs({0.text})",
        "floor": "({0} // 1)",
        "exp": "_exp({0.text})",
        "^": "_power({0.text}, {1.text})",
        "sigmoid": "(1 / (1 + _exp(0 - {0})))",
        "max": "max",
        "finite": "_finite({0.text})",
        "null": "math.isnan({0.text})",
        "blank": "math.isnan({0.text})",
    }

    def writers(self) -> dict[str, Writer]:
        """Python raises an error at a division by zero."""
        return super().writers() | {
            "/": self._write_quotient,
        }

    def constant(self, value: float) -> str:
        """Infinity and NaN come from `math`."""
        return repr(value) if math.isfinite(value) else re.sub("(inf|nan)", r"math.\1", repr(value))

    def literal(self, value: Any) -> str:
        """Text is in double quotes where it can be."""
        text = repr(value)
        if text.startswith("'") and '"' not in text:
            return f'"{text[1:-1]}"'
        return text

    def pattern(self, expression: str) -> str:
        """Python has its own mark for a named group, and no class for currency signs."""
        if r"\p{Sc}" in expression:
            expression = expression.replace(r"\p{Sc}", _currency_signs())
        return ascii(re.sub(r"\(\?<(?=\w)", "(?P<", expression))

    def mapping(self, entries: dict[Any, int]) -> str:
        """A dict."""
        return bracketed(packed(f"{self.literal(key)}: {place}" for key, place in entries.items()), "{}")

    def _write_quotient(self, node: Node, top: Code, bottom: Code) -> Code:
        if node.arguments[1].is_nonzero_constant:
            return self.infix("/", [top, bottom])
        return self.fill("_divide({0.text}, {1.text})", top, bottom)

    def function(self) -> str:
        """The definition of `predict`."""
        steps = [f"{step.name} = {step.text}" for step in self.steps]
        scoring = "\n".join([*steps, self.return_results()])
        failing = self.return_problem("str(error)")
        body = ["try:", indented(scoring), "except _UnscoredError as error:", indented(failing)]
        return "def predict(row: dict) -> dict:\n" + indented("\n".join(body))


def write(graph: ScoringGraph) -> str:
    """The text of the module."""
    printer = _PythonPrinter(graph)
    function = printer.function()
    code = "\n\n\n".join([*printer.helpers(function), function])
    imports = [line for line in printer.preamble().split("\n") if _is_used_import(line, code)]
    inputs = [f"    {line}" for line in printer.inputs]
    header = comment(["A row is a dict with these keys:", *inputs, "", *graph.about], "#")
    constants = "\n".join(f"{name} = {text}" for name, text in printer.constants.items())
    return "\n\n".join([_DOCSTRING, header, "\n".join(imports), constants]) + f"\n\n\n{code}\n"


def _is_used_import(line: str, code: str) -> bool:
    return line.startswith("from ") or (line.startswith("import ") and f"{line.split()[1]}." in code)
