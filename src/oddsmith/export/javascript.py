"""A model as JavaScript. The text is safe inside a script element, whatever the names and levels."""

import json
from typing import Any, ClassVar

from oddsmith.base.graph import ScoringGraph
from oddsmith.export.printer import bracketed, comment, indented, packed
from oddsmith.export.programs import ProgramPrinter
from oddsmith.export.scoring import scoring_graph
from oddsmith.model.fitted import FittedModel

_IMPORT = 'import { predict } from "./model.js";'
_REQUIRE = 'const { predict } = require("./model.js");  // In a page, a script element defines predict.'
_COMMON_JS = 'if (typeof module !== "undefined") module.exports = { predict };'
_MODULE = "export { predict };"
# A script can't hold an export statement, so each kind of file has to read the other's half as data.
_EITHER = f"""\
// The last line serves every kind of file. In a module, await is a keyword, so the first half is an unused
// regular expression. Elsewhere it is a name, so the second half is an unused string.
if (false) await /1; {_COMMON_JS} `/; {_MODULE} // `"""
# By the file's suffix: how a program loads it, and how it ends.
_FORMS = {
    ".mjs": ([_IMPORT], _MODULE),
    ".cjs": ([_REQUIRE], _COMMON_JS),
    ".js": ([_IMPORT, _REQUIRE], _EITHER),
}


class _JavaScriptPrinter(ProgramPrinter):
    """JavaScript's own arithmetic is the graph's, with NaN for null."""

    runtime = "runtime.js"
    comment_mark = "//"
    branch = "{condition} ? {value} :"
    symbols: ClassVar = {"and": "&&", "or": "||", "==": "==="}
    templates: ClassVar = {
        **{
            name: f"Math.{name}({{0.text}})"
            for name in ("abs", "exp", "floor", "log", "log10", "log1p", "log2", "sqrt")
        },
        "^": "Math.pow({0.text}, {1.text})",
        "sigmoid": "(1 / (1 + Math.exp(0 - {0})))",
        "max": "Math.max",
        "finite": "_finite({0.text})",
        "null": "Number.isNaN({0.text})",
        "blank": "Number.isNaN({0.text})",
    }

    def constant(self, value: float) -> str:
        """As in JSON, which also spells NaN and Infinity as JavaScript does."""
        return json.dumps(value).removesuffix(".0")

    def literal(self, value: Any) -> str:
        """As in JSON, but without a < that could end a script element."""
        return json.dumps(value).replace("<", "\\u003c")

    def pattern(self, expression: str) -> str:
        """JavaScript has its own mark for a named group."""
        return self.literal(expression.replace("(?P<", "(?<"))

    def mapping(self, entries: dict[Any, int]) -> str:
        """A Map, since an object would also answer to names such as constructor."""
        pairs = packed(f"[{self.literal(key)}, {place}]" for key, place in entries.items())
        return f"new Map({bracketed(pairs, '[]')})"

    def expression(self) -> str:
        """A function that is called at once, and returns `predict`."""
        steps = [f"const {step.name} = {step.text};" for step in self.steps]
        scoring = "\n".join([*steps, f"{self.return_results()};"])
        failing = f"if (!(error instanceof _Unscored)) throw error;\n{self.return_problem('error.message')};"
        body = f"try {bracketed(scoring, '{}')} catch (error) {bracketed(failing, '{}')}"
        function = f"return function predict(row) {bracketed(body, '{}')};"
        constants = "\n".join(f"const {name} = {text};" for name, text in self.constants.items())
        parts = "\n\n".join(['"use strict";', constants, *self.helpers(function), function])
        return f"(() => {{\n{indented(parts)}\n}})()"


def predict_function(model: FittedModel, with_log_odds: bool = False) -> str:
    """An expression whose value is the function `predict(row)`. It defines no global name."""
    return _JavaScriptPrinter(scoring_graph(model, with_log_odds=with_log_odds)).expression()


def write(graph: ScoringGraph, suffix: str) -> str:
    """An ES module for .mjs, CommonJS for .cjs, and otherwise a text that is both, and a plain script too."""
    suffix = suffix if suffix in _FORMS else ".js"
    loading, ending = _FORMS[suffix]
    printer = _JavaScriptPrinter(graph)
    header = [
        "Scores one row with a fitted model. It has no dependencies.",
        "",
        *(f"    {line.replace('.js', suffix)}" for line in loading),
        "    const { probability, decision, problem } = predict(row);",
        "",
        "A row that can't be scored gets nulls, and its problem says why. A row is an object with the keys:",
        *(f"    {line}" for line in printer.inputs),
        "",
        *graph.about,
    ]
    return f"{comment(header, '//')}\n\nvar predict = {printer.expression()};\n\n{ending}\n"
