"""A binned model's scorecard, and what its points mean."""

import polars as pl

from oddsmith.base.words import amount, counted, listed, spelt
from oddsmith.columns.levels import value_name
from oddsmith.formula.bins.points import PointScale
from oddsmith.formula.encoding import Encoding
from oddsmith.model.fitted import FittedModel
from oddsmith.model.scorecards.table import scorecard
from oddsmith.present.numerals import decimals, rate, shortened, shortened_apart
from oddsmith.present.sections import Content, Fact, Grid, Section
from oddsmith.present.wording import sentences

# Terms stop being added once a table has this many lines.
_LINES_IN_BRIEF = 80
_LINES_IN_FULL = 600
_LONGEST_BIN_IN_BRIEF = 300
_LONGEST_BIN_IN_FULL = 2000
# To give the labels of fewer rows than this, in a page that is mailed, would be to tell on people.
FEWEST_SHOWN = 5


def is_all_scorecard(encoding: Encoding) -> bool:
    """Whether every term has one column of evidence or of points, so that the scorecard says it all."""
    return bool(encoding.terms) and all(term.binned and term.binned.binning.scores for term in encoding.terms)


def points_facts(model: FittedModel) -> list[Fact]:
    """The scale of a card, and its threshold in points."""
    scale = model.equations.encoding.points
    if scale is None:
        return []
    other, event = map(value_name, model.labels)
    facts = [
        Fact(
            "Points",
            f"{scale.base:g} mean {scale.odds:g} {other} to 1 {event}, and {scale.double:g} more double that",
        )
    ]
    choice = model.choice
    if choice is None or (most := scale.most_points_at(choice.cut)) is None:
        return facts
    text = f"{event} at {most} points or fewer"
    if choice.review_cut is not None:
        reviewed = scale.most_points_at(choice.review_cut)
        text += ", and review above that" if reviewed is None else f", and review up to {reviewed}"
    return [*facts, Fact("Cut-off", text)]


def cut_off_text(card: PointScale | None, cut: float | None) -> str | None:
    """Such as "540 points". None without a card, or for a cut that no points can reach or miss."""
    most = None if card is None or cut is None else card.most_points_at(cut)
    return None if most is None else f"{most} points"


def term_tables(model: FittedModel) -> list[pl.DataFrame]:
    """The scorecard of each term that has evidence or points in the model, the most informative first."""
    encoding = model.equations.encoding
    used = {each.name for each in encoding.binned if any(each.binning.scores) or encoding.points}
    if not used:
        return []
    tables = scorecard(model).filter(pl.col("term").is_in(used)).partition_by("term", maintain_order=True)
    return sorted(tables, key=lambda table: -table["information_value"].sum())


def scorecard_sections(model: FittedModel, in_full: bool) -> list[Section]:
    """The table of bins, if the model has searched bins or points."""
    encoding = model.equations.encoding
    terms = term_tables(model)
    if not terms:
        return []
    names = shortened_apart([own["term"][0] for own in terms], 60 if in_full else 24)

    lines: list[list[str]] = []
    shown = 0
    for name, own in zip(names, terms, strict=True):
        if len(lines) >= (_LINES_IN_FULL if in_full else _LINES_IN_BRIEF):
            break
        lines += _term_lines(name, own, _LONGEST_BIN_IN_FULL if in_full else _LONGEST_BIN_IN_BRIEF)
        shown += 1
    header = ["Term", "Bin", "Rows", "Event rate", "WoE", "IV", "Points"]
    width = len(header) - (encoding.points is None)
    grid = Grid(header[:width], [line[:width] for line in lines], "<<>>>>>"[:width], keys=2, elastic=1)

    contents: list[Content] = [grid, _meaning(model), _idle_terms(terms)]
    if in_full:
        # A page's threshold can be moved, and this one stays.
        facts = [f"The model's {fact.label.lower()}: {fact.text}." for fact in points_facts(model)]
        contents = [*facts, _meaning(model), _idle_terms(terms), grid]
    if shown < len(terms):
        way = spelt("call scorecard()", "add --show scorecard")
        contents.append(f"Not shown: {counted(len(terms) - shown, 'weaker term')}. To see them all, {way}.")
    return [Section("Bins" if encoding.points is None else "Scorecard", contents, wide=True)]


def _term_lines(name: str, table: pl.DataFrame, longest_bin: int) -> list[list[str]]:
    """A line for each bin. The first also has the term's name and its information value."""
    rows = table.to_dicts()
    lines: list[list[str]] = []
    for row in rows:
        if not row["count"] and row["points"] is None:
            continue
        is_shown = row["count"] >= FEWEST_SHOWN
        lines.append(
            [
                "" if lines else name,
                shortened(row["bin"], longest_bin),
                amount(row["count"]),
                rate(row["event_rate"]) if is_shown else "",
                decimals(row["woe"], 2) if is_shown and row["woe"] is not None else "",
                "" if lines else decimals(sum(each["information_value"] for each in rows)),
                str(row["points"]),
            ]
        )
    return lines


def _idle_terms(tables: list[pl.DataFrame]) -> str:
    """A sentence on the terms whose effects were lost in the rounding."""
    idle = [own["term"][0] for own in tables if own["points"].drop_nulls().n_unique() == 1]
    if not idle:
        return ""
    return (
        f"Every bin has the same points in {listed(idle)}. To do without such a column, leave it out of "
        "the formula."
    )


def _meaning(model: FittedModel) -> str:
    encoding = model.equations.encoding
    return sentences(
        "" if encoding.points is None else "Add up a row's points, one figure from each term.",
        f"The weight of evidence (WoE) is above 0 where {value_name(model.labels[1])} is rarer than average.",
        "The information value (IV) says how far a term's bins alone tell the labels apart.",
        "The bins were chosen to fit these rows, so there are no p-values." if encoding.searched_bins else "",
    )
