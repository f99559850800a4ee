"""The forest plot of odds ratios or marginal effects, grouped under each column's name."""

import math
from collections.abc import Sequence

import polars as pl
from msgspec import Struct

from oddsmith.base.words import counted, listed
from oddsmith.estimators.abilities import Ability
from oddsmith.present.changes import ChangeRow, Changes
from oddsmith.present.charts.effects.forest_axes import difference_axis, ratio_axis
from oddsmith.present.charts.rows import WIDEST_NAME, RowLayout, RowName
from oddsmith.present.charts.style import DOT, chart, guide, layer, tooltip
from oddsmith.present.charts.wrapping import text_width, wrapped
from oddsmith.present.colours import EVENT, FAINT, INK, MUTED, OTHER
from oddsmith.present.sections import Spec
from oddsmith.present.wording import cut_to, sentences

MOST_CHANGES = 30


class _Line(Struct, frozen=True):
    """One row of the plot. Where the change has only one limit, the other is the end of its scale."""

    name: RowName
    change: ChangeRow
    lower: float | None
    upper: float | None


def forest_plot(changes: Changes, most: int = MOST_CHANGES) -> Spec:
    """Up to `most` of the changes, which come from `by_importance`, each as a dot on its interval."""
    known = changes.known()
    lines = _lines(known, most)
    layout = RowLayout.of([line.name for line in lines])
    has_limits = changes.model.abilities.has(Ability.STANDARD_ERRORS)
    table = pl.DataFrame(
        [(line.change.estimate, line.lower, line.upper) for line in lines],
        dict.fromkeys(("estimate", "lower", "upper"), pl.Float64),
        orient="row",
    )
    x = ratio_axis(table) if changes.is_ratio else difference_axis(table)
    x |= {"field": "middle", "title": wrapped(changes.axis_title, 215)}
    low, high = x["scale"]["domain"]
    lower = pl.col("lower")
    upper = pl.col("upper")
    table = table.with_columns(
        middle=pl.col("estimate").clip(low, high),
        left=lower.clip(low, high),
        right=upper.clip(low, high),
        runs_left=lower < low,
        runs_right=upper > high,
        could_be_chance=((lower < changes.neutral) & (upper > changes.neutral)).fill_null(has_limits),
        place=layout.middles,
        figure=pl.Series(
            [_lone_limit(changes, line) or changes.text(line.change.estimate) for line in lines]
        ),
        change=pl.Series([line.change.in_full for line in lines]),
    ).rename({"estimate": changes.column})
    layers = [
        guide("rule", {"x": x}, {"middle": changes.neutral}, color=MUTED),
        *layout.layers(),
        *_marks(changes, x, layout.y),
    ]
    remarks = [cut_to(most, len(known.table), changes.noun), _undetermined(changes)]
    if any(_lone_limit(changes, line) for line in lines):
        remarks.append("A figure after < or > is the only limit that the data give.")
    if has_limits and table["left"].has_nulls():
        remarks.append("A dot without a line has no interval that can be trusted.")
    scale = ", on a logarithmic scale" if changes.is_ratio else ""
    description = f"{changes.noun.capitalize()}s with their intervals{scale}."
    return chart(description, layers, {"changes": table}, height=layout.height, remark=sentences(*remarks))


def _lines(known: Changes, most: int) -> list[_Line]:
    """The rows to draw, column by column."""
    shown = known.shared_among_columns(most)
    of_shown_columns = known.table.join(shown.table, "variable", "semi")
    totals = dict(of_shown_columns["variable"].value_counts().iter_rows())
    by_column: dict[str, list[ChangeRow]] = {}
    for row in shown.rows():
        by_column.setdefault(row.variable, []).append(row)
    lines = []
    for column, rows in by_column.items():
        heading = column
        if len(rows) < totals[column]:
            heading += f" ({len(rows):,} of {totals[column]:,})"
            rows.sort(key=lambda row: -(row.estimate or 0))
        names = _row_names(rows, heading)
        notes = [name.note for name in names]
        for name, row in sorted(zip(names, rows, strict=True), key=lambda pair: notes.index(pair[0].note)):
            if row.lower is None and row.upper is None:
                lines.append(_Line(name, row, None, None))
            else:
                lower = known.least if row.lower is None else row.lower
                upper = math.inf if row.upper is None else row.upper
                lines.append(_Line(name, row, lower, upper))
    return lines


def _row_names(rows: Sequence[ChangeRow], heading: str) -> list[RowName]:
    """The names of one column's rows.

    Of the contrast, the setting and the label, that which varies most names each row. The others are written
    once, in a note above the rows that share them.
    """
    parts = {
        "contrast": [_with_subject(row) for row in rows],
        "at": [f"at {row.at}" if row.at else "" for row in rows],
        "label": [row.label or "" for row in rows],
    }
    varied = max(parts, key=lambda part: len(set(parts[part])))
    names = parts.pop(varied)
    if "label" in parts:
        parts["label"] = [label and f"for {label}" for label in parts["label"]]
    notes = [list(texts) for texts in zip(*parts.values(), strict=True)]
    if max(map(text_width, names)) > WIDEST_NAME:
        # What long names share moves to the note too: a factor's reference, or the column that is held.
        first = rows[0]
        if varied == "contrast" and all(row.level is not None for row in rows):
            names = [str(row.level) for row in rows]
            notes = [[f"vs {first.reference}", *note] for note in notes]
        elif varied == "at" and first.held is not None:
            names = [name.removeprefix(f"at {first.held} = ") for name in names]
            notes = [[*note, f"by {first.held}"] for note in notes]
    return [
        RowName(name, heading, ", ".join(filter(None, note))) for name, note in zip(names, notes, strict=True)
    ]


def _with_subject(row: ChangeRow) -> str:
    """A group's members, such as pixels, share a heading, so each is named."""
    return row.contrast if row.subject == row.variable else f"{row.subject} {row.contrast}"


def _lone_limit(changes: Changes, line: _Line) -> str:
    """Where a level separates the labels, the data give only one limit, and the estimate means little."""
    is_open_below = line.lower == changes.least
    is_open_above = line.upper == math.inf
    if is_open_above and not is_open_below:
        return f"> {changes.text(line.lower)}"
    if is_open_below and not is_open_above:
        return f"< {changes.text(line.upper)}"
    return ""


def _undetermined(changes: Changes) -> str:
    columns = changes.table.filter(pl.col(changes.column).is_null())["variable"].to_list()
    if not columns:
        return ""
    names = listed(list(dict.fromkeys(columns)))
    return f"Left out: {counted(len(columns), changes.noun)} of {names} that can't be determined."


def _marks(changes: Changes, x: Spec, y: Spec) -> list[Spec]:
    """Each estimate is a dot on its interval, which ends in an arrow where it runs off the scale."""
    estimate = f"datum.{changes.column}"
    colours = [
        {"test": "datum.could_be_chance", "value": FAINT},
        {"test": f"{estimate} > {changes.neutral}", "value": EVENT},
    ]
    row = {"y": y, "color": {"condition": colours, "value": OTHER}}
    interval = row | {"x": x | {"field": "left"}, "x2": {"field": "right"}}
    marks = [layer("rule", interval, size=2, strokeCap="round")]
    for end in ("left", "right"):
        arrow = row | {"x": x | {"field": end}}
        marks.append(layer("point", arrow, only=f"datum.runs_{end}", shape=f"triangle-{end}", **DOT))
    details = tooltip(change=None, **dict.fromkeys((changes.column, "lower", "upper"), ",.3~g"))
    is_on_scale = f"datum.middle == {estimate} || !isValid(datum.left)"
    marks.append(layer("circle", row | {"x": x, "tooltip": details}, only=is_on_scale, size=64, opacity=1))
    figure = {"y": y, "x": {"value": "width"}, "text": {"field": "figure"}}
    return [*marks, layer("text", figure, align="left", dx=8, color=INK, fontSize=12)]
