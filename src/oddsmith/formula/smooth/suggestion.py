"""Rewrites a plain formula with curves, for a summary to suggest."""

from collections.abc import Collection

from oddsmith.base.records import replace
from oddsmith.formula.syntax import Syntax, parse

_FACTOR_CALLS = ("C", "factor", "as.factor")


def with_curves(formula: str, names: Collection[str], *, has_pairs: bool) -> str:
    """The formula with the main effects of these variables inside `s()`, and `pairs()` if it `has_pairs`.

    A dot becomes `s(.)`, and always gets `pairs()`.
    """
    if formula.endswith(" ~ ."):  # The usual formula needn't wait for the parser to be built.
        return f"{formula[:-1]}s(.) + pairs()"
    outcome, terms = parse(formula)
    curved = _curved(terms, names).typed()
    pairs = " + pairs()" if has_pairs or "s(.)" in curved else ""
    return f"{outcome.typed()} ~ {curved}{pairs}"


def _curved(node: Syntax, names: Collection[str]) -> Syntax:
    """Only terms that are simply added are changed."""
    if node.kind == "bracket":
        return replace(node, children=(_curved(node.children[0], names),))
    if node.kind == "chain" and node.operators[0] in "+-":
        signed = zip(("+", *node.operators), node.children, strict=True)
        children = (_curved(child, names) if sign == "+" else child for sign, child in signed)
        return replace(node, children=tuple(children))
    if node.kind == "call" and node.text in _FACTOR_CALLS and str(node.children[0]) in names:
        return Syntax("call", "s", (replace(node, children=node.children[:1]),))
    if node.kind == "dot" or str(node) in names:
        return Syntax("call", "s", (node,))
    return node
