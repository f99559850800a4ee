"""A model as JavaScript. The text is safe inside a script element, whatever the names and levels."""

import json
from typing import TYPE_CHECKING, Any, ClassVar

from oddsmith.model.exports.formula import describe
from oddsmith.model.exports.graph import Formula
from oddsmith.model.exports.printer import bracketed, comment, indented, packed
from oddsmith.model.exports.programs import ProgramPrinter

if TYPE_CHECKING:
    from oddsmith.model.model import Model

_USAGE = (
    "Scores one row with a logistic model. It has no dependencies.",
    "",
    '    const { predict } = require("./model.js");  // In a page, a script element defines predict.',
    "    const { probability, decision, problem } = predict(row);",
    "",
    "A row that can't be scored gets nulls, and its problem says why. A row is an object with these keys:",
)


class _JavaScript(ProgramPrinter):
    runtime = "runtime.js"
    comment_mark = "//"
    branch = "{condition} ? {value} :"
    symbols: ClassVar = {"and": "&&", "or": "||", "==": "==="}
    templates: ClassVar = {
        **{
            name: f"Math.{name}({{0.text}})"
            for name in ("abs", "exp", "log", "log10", "log1p", "log2", "sqrt")
        },
        "^": "Math.pow({0.text}, {1.text})",
        "sigmoid": "(1 / (1 + Math.exp(0 - {0})))",
        "max": "Math.max",
        "finite": "_finite({0.text})",
        "null": "Number.isNaN({0.text})",
        "blank": "Number.isNaN({0.text})",
    }

    def constant(self, value: float) -> str:
        return json.dumps(value).removesuffix(".0")

    def literal(self, value: Any) -> str:
        return json.dumps(value).replace("<", "\\u003c")

    def mapping(self, entries: dict[Any, int]) -> str:
        pairs = packed(f"[{self.literal(key)}, {place}]" for key, place in entries.items())
        return f"new Map({bracketed(pairs, '[]')})"

    def expression(self) -> str:
        success, failure = self.returns("error.message")
        scoring = "\n".join([*(f"const {step.name} = {step.text};" for step in self.steps), f"{success};"])
        failing = f"if (!(error instanceof _Unscored)) throw error;\n{failure};"
        body = f"try {bracketed(scoring, '{}')} catch (error) {bracketed(failing, '{}')}"
        function = f"return function predict(row) {bracketed(body, '{}')};"
        constants = "\n".join(f"const {name} = {text};" for name, text in self.constants.items())
        parts = "\n\n".join(['"use strict";', constants, *self.helpers(function), function])
        return f"(() => {{\n{indented(parts)}\n}})()"


def predict_function(model: "Model") -> str:
    """An expression whose value is the function `predict(row)`. It defines no global name."""
    return _JavaScript(describe(model)).expression()


def write(formula: Formula) -> str:
    printer = _JavaScript(formula)
    header = comment([*_USAGE, *(f"    {line}" for line in printer.inputs), "", *formula.about], "//")
    exports = 'if (typeof module !== "undefined") module.exports = { predict };'
    return f"{header}\n\nvar predict = {printer.expression()};\n\n{exports}\n"
