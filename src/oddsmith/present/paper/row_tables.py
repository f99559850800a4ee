"""The tables about a study's rows: their characteristics, and their flow from the file to the fit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from oddsmith.base.records import replace
from oddsmith.base.words import amount, counted
from oddsmith.estimators.conditional.notes import MatchedSetsNote
from oddsmith.inference.study.characteristics import UNGROUPED, Characteristics
from oddsmith.model.study import flow
from oddsmith.model.study.rows import outcome_column
from oddsmith.present.paper.numerals import DASH, count_and_percent, fixed, places_for, span
from oddsmith.present.paper.parts import Line, Span, Table
from oddsmith.present.paper.study import Study
from oddsmith.present.paper.words import abbreviations

_Row = Mapping[str, Any]

# The lines that each variable has in a sheet, with the column that fills them.
_OF_LEVELS = {"n": "n", "share": "share"}
_OF_NUMBERS = {
    "n": "n",
    "mean": "mean",
    "SD": "std_dev",
    "median": "median",
    "lower quartile": "lower_quartile",
    "upper quartile": "upper_quartile",
}
STEPS = {
    flow.TABLE: "In the data",
    flow.NO_WEIGHT: "Excluded: missing weight",
    flow.ZERO_WEIGHT: "Excluded: zero weight",
    flow.OUTSIDE: "Outside the subpopulation",
    flow.NO_OUTCOME: "Excluded: missing outcome",
    flow.NO_PART: "Excluded: assigned to no set",
    "validation": "Held out: validation set",
    "test": "Held out: test set",
    flow.INCOMPLETE: "Excluded: missing predictor",
    flow.FITTED: "Analysed",
}


def study_characteristics_table(study: Study) -> Table | None:
    """Table 1 of the rows that a model was fitted to."""
    if study.characteristics is None or study.described is None:
        return None
    model = study.model
    found = study.characteristics
    if model.is_conditional and found.by == outcome_column(model):
        found = replace(found, groups=("Controls", "Cases"))
    subject = "the observations analysed" if len(model.parts) == 1 else "the training set"
    table = characteristics_table(found, study.described, subject)
    design = model.setup.design
    if model.is_mixed or (design.has_clusters and not design.is_survey):
        return replace(
            table, notes=["Counts are of observations, several of which may share a cluster.", *table.notes]
        )
    return table


def characteristics_table(found: Characteristics, table: pl.DataFrame, subject: str) -> Table:
    """Table 1, from `found` and its `table`. The `subject` says whose characteristics they are."""
    names = ["Overall", *("Missing" if code == -1 else name for name, code in found.columns[1:])]
    sizes = [found.size(code) for _, code in found.columns]
    header = [
        "Characteristic",
        *(f"{name}\n(n\xa0=\xa0{amount(n)})" for name, n in zip(names, sizes, strict=True)),
    ]
    compares = len(found.groups) > 1
    variables = [
        [level.to_dicts() for level in variable.iter_slices(len(names))]
        for variable in table.partition_by("variable", maintain_order=True)
    ]
    lines = [line for levels in variables for line in _variable_lines(levels, compares)]
    caption = f"Characteristics of {subject}"
    spans = []
    if found.by is not None:
        by = found.variable_labels.get(found.by, found.by)
        caption += f", by {by}"
        spans.append(Span(by, 2, len(names)))
    notes = _characteristics_notes(found, table)
    numbers = _sheet(found, variables, compares)
    if compares:
        header.append("SMD")
    return Table("Characteristics", caption, header, lines, notes, numbers, spans)


def _variable_lines(levels: Sequence[Sequence[_Row]], compares: bool) -> Iterator[Line]:
    """`levels` has a row for each group at each level. A number has one such level."""
    groups = levels[0]
    first = groups[0]
    difference = [fixed(first["std_difference"], 2)] if compares else []
    if first["summary"] == "count":
        yield Line(f"{first['label']}, n (%)", [""] * len(groups) + difference)
        for level in levels:
            yield Line(level[0]["level"], [count_and_percent(row["n"], row["share"]) for row in level], 1)
    elif first["summary"] == "median":
        yield Line(f"{first['label']}, median (IQR)", [*_medians(groups), *difference])
    else:
        yield Line(f"{first['label']}, mean (SD)", [*_means(groups), *difference])
    if first["missing"]:
        yield Line("Missing, n", [amount(row["missing"]) for row in groups], 1)


def _means(groups: Sequence[_Row]) -> list[str]:
    places = places_for(groups[0]["std_dev"])
    return [
        f"{fixed(row['mean'], places)} ({fixed(row['std_dev'], places)})" if row["n"] else DASH
        for row in groups
    ]


def _medians(groups: Sequence[_Row]) -> list[str]:
    quartiles = [[row[name] for name in ("median", "lower_quartile", "upper_quartile")] for row in groups]
    _, lower, upper = quartiles[0]
    places = 0
    if any(value is not None and value % 1 for own in quartiles for value in own):
        places = places_for(upper - lower or groups[0]["std_dev"])
    texts = [[fixed(value, places) for value in own] for own in quartiles]
    return [
        f"{median} ({span(*limits)})" if row["n"] else DASH
        for row, (median, *limits) in zip(groups, texts, strict=True)
    ]


def _characteristics_notes(found: Characteristics, table: pl.DataFrame) -> list[str]:
    summaries = set(table["summary"])
    notes = []
    if found.design.has_domain:
        condition = "" if found.design.domain is None else f" ({found.design.domain})"
        notes.append(f"The table is of a subpopulation{condition}.")
    if found.is_survey:
        notes.append("Counts are of the sample; all other figures are weighted.")
    if "count" in summaries and table["missing"].sum():
        notes.append("Percentages are of the known values.")
    compares = len(found.groups) > 1
    if len(found.groups) > 2:
        notes.append("Each difference is the mean over all pairs of groups.")
    has_gaps = compares and table["std_difference"].has_nulls()
    return [
        *notes,
        abbreviations(IQR="median" in summaries, NE=has_gaps, SD="mean" in summaries, SMD=compares),
    ]


def _sheet(
    found: Characteristics, variables: Sequence[Sequence[Sequence[_Row]]], compares: bool
) -> pl.DataFrame:
    """A line for each statistic and a column for each group, so that each cell is one number."""
    groups = ["overall", *(f"{found.by} = {name}" for name, _ in found.columns[1:])]
    if found.columns[-1] == (UNGROUPED, -1):
        groups[-1] = f"{found.by} is missing"
    rows: list[tuple[Any, ...]] = [
        (None, None, None, "n", *(found.size(code) for _, code in found.columns), None)
    ]
    for levels in variables:
        first = levels[0][0]
        statistics = _OF_LEVELS if first["summary"] == "count" else _OF_NUMBERS
        own = [
            (level[0]["level"], statistic, *(row[name] for row in level))
            for level in levels
            for statistic, name in statistics.items()
        ]
        own.append((None, "missing", *(row["missing"] for row in levels[0])))
        for place, line in enumerate(own):
            rows.append(
                (first["variable"], first["label"], *line, None if place else first["std_difference"])
            )
    schema = dict.fromkeys(("variable", "label", "level", "statistic"), pl.String())
    sheet = pl.DataFrame(
        rows, schema | dict.fromkeys([*groups, "std_difference"], pl.Float64()), orient="row"
    )
    return sheet if compares else sheet.drop("std_difference")


def flow_table(study: Study) -> Table | None:
    """Where the rows went, if the model still has them and not all were analysed."""
    if study.flow is None or len(study.flow) == 2:
        return None
    lines = []
    for step, column, count, remaining in study.flow.iter_rows():
        if remaining is None:
            lines.append(Line(study.name(column), [amount(count)], 1))
        elif step in (flow.TABLE, flow.FITTED):
            lines.append(Line(STEPS[step], ["", amount(remaining)]))
        else:
            lines.append(Line(STEPS[step], [amount(count), amount(remaining)]))
    notes = ["Each observation is counted at the first step that applies to it."]
    if study.flow["remaining"].null_count() > 1:
        notes.append("One observation may lack several predictors.")
    notes.append(uninformative_sets(study))
    header = ["Step", "Removed, n", "Remaining, n"]
    return Table(
        "Flow", "Flow of observations from the data to the analysis", header, lines, notes, study.flow
    )


def uninformative_sets(study: Study) -> str:
    """A sentence on a conditional model's sets that are counted in its tables, and say nothing."""
    for note in study.model.notes:
        if isinstance(note, MatchedSetsNote) and note.uninformative_sets:
            return (
                f"The counts include {counted(note.uninformative_rows, 'observation')} in "
                f"{counted(note.uninformative_sets, 'set')} with only cases or only controls, which added "
                "nothing to the estimates."
            )
    return ""
