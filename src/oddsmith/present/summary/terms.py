"""A model's terms, most important first, each with its odds ratios."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from oddsmith.base.words import counted, listed, spelt
from oddsmith.columns.levels import value_name
from oddsmith.formula.terms.variables import Factor, Group, Number
from oddsmith.inference.effects.inputs import columns_read
from oddsmith.inference.effects.odds_ratios import Step
from oddsmith.model.model import Model
from oddsmith.model.statistics import ratios_beside_tests
from oddsmith.present.cautions import hidden_terms
from oddsmith.present.numerals import between, decimals, p_value, ratio, shortened, shortened_apart
from oddsmith.present.ratios import columns_beside, reworded, round_steps, strongest
from oddsmith.present.sections import Block, Grid, Section, terminal_width
from oddsmith.present.wording import label_text, whole_model_sentence

MOST_TERMS = 16
MOST_RATIOS = 6
# Terms stop being added once the table has this many lines.
ENOUGH_LINES = 36
_LONGEST_TEXT = 60
# The score test of proportional odds rejects too readily, so only a p-value under this is told.
CLEAR_FAILURE = 0.001

Row = dict[str, Any]


def terms_section(
    model: Model, steps: Mapping[str, Step] | None = None, interval: str | None = None
) -> Section:
    effects = model.effects().with_row_index("place")
    if effects.is_empty():
        return Section("Terms", ["The model has no predictors."])
    tested = model.equations.covariance is not None
    order = [pl.col("p_value"), -pl.col("statistic")] if tested else [-pl.col("importance")]
    used = effects if tested else effects.filter(pl.col("importance").ne_missing(0))
    leading = used.sort(order, nulls_last=True, maintain_order=True).head(MOST_TERMS).to_dicts()
    owned = columns_beside(model, [effect["place"] for effect in leading])
    only = [name for names in owned for name in names]
    steps = {**round_steps(model, only), **(steps or {})}
    if interval is None:
        ratios = ratios_beside_tests(model, steps, only)
    else:
        ratios = model.odds_ratios(steps, only=only, interval=interval)

    groups = {group.name for group, _ in model.equations.encoding.groups}
    lines: list[list[str]] = []
    shown, is_cut = 0, False
    for effect, names in zip(leading, owned, strict=True):
        if len(lines) >= ENOUGH_LINES:
            break
        own = ratios.filter(pl.col("variable").is_in(names))
        lines += _term_lines(model, effect, own, tested)
        shown, is_cut = shown + 1, is_cut or own.height > MOST_RATIOS or effect["term"] in groups
    table: list[Block] = [_grid(lines, tested), _legend(model, tested, interval)] if lines else []
    left_out = _left_out(used.height - shown, effects.height - used.height, is_cut)
    return Section(
        "Terms, most important first",
        [
            *table,
            left_out,
            hidden_terms(model),
            whole_model_sentence(model.whole_model(), "AICc"),
            _unequal_odds(model),
        ],
    )


def _unequal_odds(model: Model) -> str | None:
    """What to say of an ordinal model that clearly fails its test of proportional odds."""
    if model.source.proportional_odds is None:
        return None
    statistic, df, p = model.source.proportional_odds.row(0)
    if p is None or p >= CLEAR_FAILURE:
        return None
    chance = f"= {p_value(p)}".replace("= <", "< ")
    return (
        f"The test of proportional odds fails: chi-square {decimals(statistic, 1)} on {df:,} df, "
        f"p {chance}. Some terms act differently "
        "at different cuts, so their odds ratios are only averages. To give each label its own, fit without "
        f"{spelt('ordered', '--ordered')}."
    )


def _grid(lines: list[list[str]], tested: bool) -> Grid:
    figures = ["95% interval", "Chi-sq", "p-value"] if tested else ["Importance"]
    return Grid(["Term", "Change", "Odds ratio", *figures], lines, "<<><>>" if tested else "<<>>", elastic=1)


def _legend(model: Model, tested: bool, interval: str | None) -> str:
    raised = "a higher label" if model.event is None else label_text(model.event)
    odds = f"A ratio above 1 raises the odds of {raised}."
    if model.kind == "multinomial":
        odds = f"The odds are those of the label named, against {label_text(model.labels[0])}."
    if tested:
        odds += " The intervals are by profile likelihood." * ((interval or model.interval) == "profile")
        if interval is None and model.source.disputed is not None:
            odds += " Where Wald's interval would contradict the test, it is by profile likelihood."
        return f"{odds} Chi-sq is the likelihood-ratio test of a whole term."
    return f"{odds} Importance is the standard deviation of a term's part of the logit."


def _term_lines(model: Model, effect: Row, ratios: pl.DataFrame, tested: bool) -> list[list[str]]:
    shown = strongest(ratios, MOST_RATIOS - (ratios.height > MOST_RATIOS))
    several = any(name != effect["term"] for name in ratios["variable"])
    changes = [
        [_change(model, row, several), ratio(row["odds_ratio"]), between(row["lower"], row["upper"], ratio)]
        for row in reworded(shown, model)
    ]
    if weaker := ratios.height - shown.height:
        changes.append([f"and {weaker:,} weaker", "", ""])
    first, *rest = (line[: 2 + tested] for line in changes or [[_nature(model, effect), "", ""]])
    test = [decimals(effect["statistic"], 1), p_value(effect["p_value"])]
    figures = test if tested else [decimals(effect["importance"])]
    return [
        [shortened(effect["term"], 26 + _spare_width() // 2), *first, *figures],
        *(["", *line, *[""] * len(figures)] for line in rest),
    ]


def _change(model: Model, row: Row, named: bool) -> str:
    label = ""
    if "level" in row:
        place = 1 + model.equations.names.index(row["level"])
        label = f"{shortened_apart(list(map(value_name, model.labels)), 20)[place]}: "
    variable = f"{shortened(row['variable'], 14)} " if named else ""
    setting = f", at {shortened(row['at'].replace(' = ', '='), _LONGEST_TEXT)}" if row["at"] else ""
    # The column wraps, and what tells two levels apart may be anywhere in their names.
    contrast = " vs ".join(shortened(side, _LONGEST_TEXT) for side in row["contrast"].split(" vs ", 1))
    return f"{label}{variable}{contrast}{setting}"


def _spare_width() -> int:
    return max(terminal_width() - 80, 0)


def _nature(model: Model, effect: Row) -> str:
    """What a term without odds ratios of its own is."""
    variable = {each.name: each for each in model.equations.encoding.variables}.get(effect["term"])
    if isinstance(variable, Group):
        return f"group of {' x '.join(f'{side:,}' for side in variable.shape)} columns"
    if isinstance(variable, Number):
        return f"counted with {listed(columns_read([variable]))}"
    return "one level only" if isinstance(variable, Factor) else "interaction"


def _left_out(weaker: int, unused: int, is_cut: bool) -> str | None:
    sentences = []
    if weaker:
        sentences.append(f"Not shown: {counted(weaker, 'weaker term')}.")
    if unused:
        sentences.append(f"{counted(unused, 'term has', 'terms have')} no effect in this fit.")
    if weaker or is_cut:
        way = spelt("call effects() and odds_ratios()", "add --show effects,odds-ratios")
        sentences.append(f"To see everything, {way}.")
    return " ".join(sentences) or None
