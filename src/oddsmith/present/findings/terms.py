"""A model's terms in tables: the leading ones with what their changes do, and then everything in full."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
from msgspec import Struct

from oddsmith.base.records import replace
from oddsmith.base.words import counted, spelt
from oddsmith.columns.levels import value_name
from oddsmith.inference.effects.inputs import columns_read
from oddsmith.inference.effects.steps import Step
from oddsmith.model import statistics
from oddsmith.model.fitted import FittedModel
from oddsmith.present.changes import ChangeRow, Changes, changes_of
from oddsmith.present.families import within_groups
from oddsmith.present.findings.cautions import bare_estimates, hidden_terms, unequal_slopes, untested_terms
from oddsmith.present.findings.fit import whole_model_sentence
from oddsmith.present.numerals import (
    Format,
    between,
    decimals,
    degrees,
    grid_of,
    p_value,
    shortened,
    shortened_apart,
    significant,
)
from oddsmith.present.ranking import strongest_coefficients
from oddsmith.present.sections import Content, Grid, Section
from oddsmith.present.term_tests import DENOMINATOR, TermTest, term_test_of
from oddsmith.present.wording import cut_to, linear_predictor_name, sentences, title_of

_MOST_LEADING_TERMS = 16
_MOST_LINES_A_TERM = 6
_ENOUGH_LINES = 36  # Terms stop being added once the brief table has this many lines.
_LONGEST_TEXT = 60
_MOST_TABLE_ROWS = 200
_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("estimate", "std_error", "importance", "lower", "upper"), significant),
    **dict.fromkeys(("term", "label", "contrast", "at"), value_name),
    "p_value": p_value,
    **dict.fromkeys(("df", DENOMINATOR), degrees),
    "edf": lambda value: decimals(value, 1),
    "statistic": lambda value: decimals(value, 2),
}

# A row of `effects()`.
TermRow = Mapping[str, Any]


def term_size_meaning(model: FittedModel) -> str:
    """A sentence on the figure that the terms are ranked by."""
    if (test := term_test_of(model)) is not None and not model.equations.encoding.is_additive:
        return test.meaning
    return f"Importance is the standard deviation of a term's part of the {linear_predictor_name(model)}."


def leading_terms_section(
    model: FittedModel, steps: Mapping[str, Step] | None, interval: str | None, longest_name: int
) -> Section:
    """The most important terms, each with its test and its odds ratios or marginal effects.

    An additive model's s() terms have a table of their own, and are here only if they are given `steps`.
    """
    effects = model.effects().with_row_index("place")
    encoding = model.equations.encoding
    if encoding.is_additive:
        curves = [term for term in encoding.terms if term.axes]
        asked = [
            term
            for term in curves
            if len(term.axes) == 1 and set(columns_read(term.variables)) & set(steps or ())
        ]
        effects = effects.filter(~pl.col("term").is_in([term.name for term in curves if term not in asked]))
    if effects.is_empty():
        return Section("Terms", ["The model has no predictors."])
    test = term_test_of(model)
    if test is not None:
        ranked = effects.sort("p_value", -pl.col("statistic"), nulls_last=True, maintain_order=True)
    else:
        used = effects.filter(pl.col("importance").ne_missing(0))
        ranked = used.sort(-pl.col("importance"), nulls_last=True, maintain_order=True)
    leading = ranked.head(_MOST_LEADING_TERMS).to_dicts()
    columns = _columns_beside(model, [term["place"] for term in leading])
    changes = changes_of(model, [name for names in columns for name in names], steps, interval).in_brief()
    layout = _BriefLayout(model, test, longest_name)

    groups = {group.name for group, _ in model.equations.encoding.groups}
    lines: list[list[str]] = []
    terms_shown = 0
    omits_changes = False
    for term, names in zip(leading, columns, strict=True):
        if len(lines) >= _ENOUGH_LINES:
            break
        own = changes.of_columns(names)
        lines += layout.term_lines(term, own)
        terms_shown += 1
        omits_changes |= len(own.table) > _MOST_LINES_A_TERM or term["term"] in groups

    contents: list[Content] = []
    if lines:
        how_found = changes.interval_remark(interval) if test else ""
        contents += [
            layout.grid(lines, changes),
            sentences(changes.meaning, how_found, test.meaning if test else term_size_meaning(model)),
            bare_estimates(changes),
        ]
    contents += [
        _omissions(changes, len(ranked) - terms_shown, len(effects) - len(ranked), omits_changes),
    ]
    if encoding.is_additive:
        return Section("Terms as steps" if steps else "Plain terms", contents)
    contents += [
        untested_terms(model),
        hidden_terms(model),
        whole_model_sentence(model, "AICc"),
        unequal_slopes(model),
    ]
    return Section("Terms, most important first", contents)


def _columns_beside(model: FittedModel, places: Sequence[int]) -> list[list[str]]:
    """For some terms in the order shown, the columns whose changes stand beside each.

    A column's changes take in every term that reads it, so they are given once: beside the first of its
    simplest terms. A named group has none, since it would be a line for each member.
    """
    encoding = model.equations.encoding
    if encoding.matrix is not None:
        return [[encoding.effects[place].name] for place in places]
    beside: dict[int, list[str]] = {}
    taken: set[str] = set()
    for place in sorted(places, key=lambda place: len(encoding.terms[place].variables)):
        beside[place] = [name for name in columns_read(encoding.terms[place].variables) if name not in taken]
        taken.update(beside[place])
    return [beside[place] for place in places]


class _BriefLayout(Struct, frozen=True):
    """The columns of the brief table. Without tests it has no intervals either, and shows importance."""

    model: FittedModel
    test: TermTest | None
    longest_name: int

    def grid(self, lines: list[list[str]], changes: Changes) -> Grid:
        """The lines of all the terms, under their header."""
        header = ["Term", "Change", changes.noun.capitalize()]
        if self.test is not None:
            figures = [*self.test.headers, "p-value"]
            return Grid([*header, "95% interval", *figures], lines, "<<><" + ">" * len(figures), elastic=1)
        return Grid([*header, "Importance"], lines, "<<>>", elastic=1)

    def term_lines(self, term: TermRow, changes: Changes) -> list[list[str]]:
        """A line for each of a term's changes. The first also has the term's name and its own figures."""
        if self.test is not None:
            figures = [*self.test.figures(term), p_value(term["p_value"])]
        else:
            figures = [decimals(term["importance"])]
        first, *rest = self._change_lines(term, changes)
        lines = [[shortened(term["term"], self.longest_name), *first, *figures]]
        return lines + [["", *line, *[""] * len(figures)] for line in rest]

    def _change_lines(self, term: TermRow, changes: Changes) -> list[list[str]]:
        count = len(changes.table)
        if count > _MOST_LINES_A_TERM:
            changes = changes.clearest(_MOST_LINES_A_TERM - 1)
        rows = changes.rows()
        names_subject = any(term["term"] not in (row.subject, f"bins({row.subject})") for row in rows)
        lines = [
            [
                self._change_text(row, names_subject),
                changes.text(row.estimate),
                between(row.lower, row.upper, changes.text),
            ]
            for row in rows
        ]
        if count > len(rows):
            lines.append([f"and {count - len(rows):,} weaker", "", ""])
        if not lines:
            lines.append([self._nature(term), "", ""])
        return lines if self.test else [line[:2] for line in lines]

    def _change_text(self, row: ChangeRow, names_subject: bool) -> str:
        # The column wraps, and what tells two levels apart may be anywhere in their names.
        text = shortened(row.contrast, _LONGEST_TEXT)
        if row.level is not None and row.reference is not None:
            text = f"{shortened(row.level, _LONGEST_TEXT)} vs {shortened(row.reference, _LONGEST_TEXT)}"
        if names_subject:
            text = f"{shortened(row.subject, 14)} {text}"
        if row.label is not None:
            labels = list(map(value_name, self.model.labels))
            text = f"{shortened_apart(labels, 20)[labels.index(row.label)]}: {text}"
        if row.at:
            text += f", at {shortened(row.at.replace(' = ', '='), _LONGEST_TEXT)}"
        return text

    def _nature(self, term: TermRow) -> str:
        """What a term without changes of its own is."""
        variable = self.model.equations.encoding.variable(term["term"])
        return "interaction" if variable is None else variable.nature


def _omissions(changes: Changes, weaker: int, unused: int, omits_changes: bool) -> str:
    """What the brief table leaves out, and how to see it."""
    texts = []
    if weaker:
        texts.append(f"Not shown: {counted(weaker, 'weaker term')}.")
    if unused:
        texts.append(f"{counted(unused, 'term has', 'terms have')} no effect in this fit.")
    if weaker or omits_changes:
        method = changes.source
        way = spelt(f"call effects() and {method}()", f"add --show effects,{method.replace('_', '-')}")
        texts.append(f"To see everything, {way}.")
    return sentences(*texts)


def coefficients_section(model: FittedModel) -> Section:
    """The table of coefficients, or of very many the strongest."""
    table = statistics.coefficients(model)
    scale = f"On the {model.link.scale_name} scale"
    if model.equations.encoding.is_additive:
        table = table.filter(~pl.col("term").is_in(model.equations.encoding.penalised_column_names))
        scale += ", without those of the s() terms"
    if statistics.default_interval(model) == "profile":
        scale += ", with profile-likelihood intervals"
    if model.imputation is not None:
        scale += ", pooled over the imputations. Missing information is the share that the gaps cost"
    contents: list[Content] = [
        f"{scale}.",
        within_groups(model),
        cut_to(_MOST_TABLE_ROWS, len(table), "coefficient"),
        unequal_slopes(model),
        full_grid(strongest_coefficients(model, table, _MOST_TABLE_ROWS)),
    ]
    return Section("Coefficients", contents, wide=True)


def term_table_section(model: FittedModel, effects: pl.DataFrame) -> Section | None:
    """Each term's test or importance, from the table of `ranked_effects`."""
    if effects.is_empty():
        return None
    test = term_test_of(model)
    contents: list[Content] = [
        "" if test is None else test.caption,
        untested_terms(model),
        cut_to(_MOST_TABLE_ROWS, len(effects), "term"),
        full_grid(effects.drop("size").head(_MOST_TABLE_ROWS)),
    ]
    return Section("Table of terms", contents, wide=True, folded=True)


def change_table_section(changes: Changes) -> Section | None:
    """The table of odds ratios or marginal effects, which are in order of importance."""
    if changes.table.is_empty():
        return None
    shown = changes.shared_among_columns(_MOST_TABLE_ROWS)
    names = ["level", "term", "contrast", "at", changes.column, "lower", "upper", "p_value"]
    table = shown.table.select(name for name in names if name in shown.table.columns)
    table = table.with_columns(contrast=pl.Series([row.contrast for row in shown.rows()]))
    grid = full_grid(table, dict.fromkeys((changes.column, "lower", "upper"), changes.text))
    contents: list[Content] = [
        cut_to(_MOST_TABLE_ROWS, len(changes.table), changes.noun),
        bare_estimates(shown),
        grid,
    ]
    return Section(f"Table of {changes.noun}s", contents, wide=True, folded=True)


def full_grid(table: pl.DataFrame, formats: Mapping[str, Format] = {}) -> Grid:
    """One of the model's tables under readable titles, with no name cut so that two read the same."""
    grid = grid_of(table.rename({"level": "label"}, strict=False), formats={**_FORMATS, **formats})
    columns = map(shortened_apart, zip(*grid.rows, strict=True))
    return replace(grid, header=list(map(title_of, grid.header)), rows=list(zip(*columns, strict=True)))
