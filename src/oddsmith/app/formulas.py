"""From what is ticked to a formula, as a person would have typed it."""

from collections import Counter
from collections.abc import Sequence

from oddsmith.app.analysis import Analysis, Candidate, TickedColumn
from oddsmith.base.errors import FormulaError, OddsmithError
from oddsmith.base.records import replace
from oddsmith.columns.frame_table import FrameTable
from oddsmith.formula.syntax import quoted
from oddsmith.prepare.plan import make_plan
from oddsmith.prepare.spec import FitSpec

_CALLS = {"plain": "{}", "curve": "s({})", "bins": "bins({})", "log": "log({})"}
_FEWEST_FOR_A_DOT = 8


def has_predictors(model: Candidate) -> bool:
    """Whether there is anything to fit."""
    return bool(model.terms or model.formula)


def full_formula(analysis: Analysis, model: Candidate) -> str:
    """The formula that names every term."""
    if analysis.outcome is None:
        raise FormulaError("There is no outcome yet. Pick the column to predict.")
    terms = [*(_term(analysis, term) for term in model.terms), *_other_terms(model)]
    return f"{quoted(analysis.outcome)} ~ {model.formula or ' + '.join(terms) or '1'}"


def short_formula(analysis: Analysis, model: Candidate, table: FrameTable, spec: FitSpec) -> str:
    """The same with a dot, where most columns are ticked and the library expands both to the same terms."""
    full = full_formula(analysis, model)
    shapes = Counter(term.shape for term in model.terms)
    if model.formula or len(model.terms) < _FEWEST_FOR_A_DOT or len(model.terms) < len(table.names) / 2:
        return full
    if not (shapes.keys() <= {"plain", "curve"} or shapes.keys() == {"bins"}):
        return full
    ((usual, _),) = shapes.most_common(1)
    unusual = [term for term in model.terms if term.shape != usual or term.column in analysis.categories]
    terms = [_CALLS[usual].format("."), *(_term(analysis, term) for term in unusual), *_other_terms(model)]
    start = f"{quoted(analysis.outcome or '')} ~ {' + '.join(terms)}"

    def without(names: Sequence[str]) -> str:
        return " - ".join([start, *map(quoted, names)])

    try:
        wanted = make_plan(table, spec).formula
        unread = [name for name, why in table.metadata.unusable.items() if why.kind == "ambiguous"]
        every = make_plan(table, replace(spec, target=without(unread))).formula
        short = without([*(name for name in every.columns if name not in wanted.columns), *unread])
        found = make_plan(table, replace(spec, target=short)).formula
    except OddsmithError:
        return full
    is_same = set(map(frozenset, found.terms)) == set(map(frozenset, wanted.terms))
    return short if is_same and len(short) < len(full) else full


def _other_terms(model: Candidate) -> list[str]:
    shapes = {term.column: term.shape for term in model.terms}
    terms = []
    for pair in model.interactions:
        sides = [f"log({quoted(name)})" if shapes.get(name) == "log" else quoted(name) for name in pair]
        is_curved = any(shapes.get(name) == "curve" for name in pair)
        terms.append(f"s({', '.join(sides)})" if is_curved else ":".join(sides))
    if model.finds_pairs:
        terms.append("pairs()")
    terms += [f"(1 | {quoted(name)})" for name in model.groups]
    if model.sets is not None:
        terms.append(f"strata({quoted(model.sets)})")
    return terms


def _term(analysis: Analysis, term: TickedColumn) -> str:
    name = quoted(term.column)
    if term.column in analysis.categories:
        reference = analysis.categories[term.column]
        name = f"C({name})" if reference is None else f"C({name}, reference={_text(reference)})"
    return _CALLS[term.shape].format(name)


def _text(level: str) -> str:
    """A formula's text has no escapes."""
    for mark in "\"'":
        if mark not in level:
            return f"{mark}{level}{mark}"
    raise FormulaError(f"A formula can't name {level:.60}, with both its quotes. Pick another reference.")
