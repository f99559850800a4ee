"""A model's terms, most important first, each with its odds ratios."""

import math
from collections.abc import Mapping
from typing import Any

import polars as pl

from oddsmith.base.words import counted, on_command_line
from oddsmith.design.variables import Factor, Group, Number
from oddsmith.inference.odds import Step
from oddsmith.model.model import Model
from oddsmith.present.numerals import between, decimals, p_value, ratio, shortened, significant
from oddsmith.present.sections import Grid, Section
from oddsmith.present.summary_scores import label_text

MOST_TERMS = 16
MOST_RATIOS = 6
# Terms stop being added once the table has this many lines.
ENOUGH_LINES = 36

Row = dict[str, Any]


def readable_step(low: float, high: float) -> float:
    """One unit, unless that is a sliver of the range or more than all of it; then a power of ten."""
    span = high - low
    if 1 <= span < 100 or not 1e-300 < span < math.inf:
        return 1.0
    return float(f"1e{math.floor(math.log10(span / 3))}")


def _step(number: Number) -> Step:
    step = readable_step(number.low, number.high)
    if number.curve is None:
        return step
    # Along a curve the ratio depends on where the step starts: at a round number near the mean.
    start = max(min(math.floor(number.mean / step) * step, number.high - step), number.low)
    return start, start + step


def terms_section(
    model: Model, steps: Mapping[str, Step] | None = None, interval: str | None = None
) -> Section:
    effects = model.effects().with_row_index("place")
    if effects.is_empty():
        return Section("Terms", ["The model has no predictors."])
    tested = model.equations.covariance is not None
    order = ["p_value", "statistic"] if tested else ["importance"]
    ranked = effects.sort(
        order, descending=[False, True] if tested else True, nulls_last=True, maintain_order=True
    )
    unused = 0 if tested else int((ranked["importance"] == 0).sum())
    leading = ranked.head(min(MOST_TERMS, ranked.height - unused)).to_dicts()
    owned = _owned_variables(model, [effect["place"] for effect in leading])
    ratios = _ratios(model, [name for names in owned for name in names], steps or {}, interval)

    groups = {group.name for group, _ in model.equations.encoding.groups}
    lines: list[list[str]] = []
    shown, is_cut = 0, False
    for effect, names in zip(leading, owned, strict=True):
        if len(lines) >= ENOUGH_LINES:
            break
        own = ratios.filter(pl.col("variable").is_in(names))
        lines += _term_lines(model, effect, own, tested)
        shown, is_cut = shown + 1, is_cut or own.height > MOST_RATIOS or effect["term"] in groups
    figures = ["95% interval", "Chi-sq", "p-value"] if tested else ["Importance"]
    grid = Grid(["Term", "Change", "Odds ratio", *figures], lines, "<<><>>" if tested else "<<>>", elastic=1)
    return Section(
        "Terms, most important first",
        [
            grid if lines else None,
            _legend(model, tested, (interval or model.interval) == "profile") if lines else None,
            _left_out(ranked.height - unused - shown, unused, is_cut),
            _whole_model(model),
        ],
    )


def _legend(model: Model, tested: bool, is_profiled: bool) -> str:
    raised = "a higher label" if model.event is None else label_text(model.event)
    odds = f"A ratio above 1 raises the odds of {raised}."
    if model.kind == "multinomial":
        odds = f"The odds are those of the label named, against {label_text(model.labels[0])}."
    if tested:
        odds += " The intervals are by profile likelihood." * is_profiled
        return f"{odds} Chi-sq is the likelihood-ratio test of a whole term."
    return f"{odds} Importance is the standard deviation of a term's part of the logit."


def _owned_variables(model: Model, places: list[int]) -> list[list[str]]:
    """The variables whose odds ratios stand beside each effect: its own, or for an interaction, those that
    have no term to themselves. A group has none: it would be a line for each member."""
    encoding = model.equations.encoding
    taken = {names[0] for names in encoding.term_names if len(names) == 1}
    groups = {group.name for group, _ in encoding.groups if not group.bare}
    owned = []
    for place in places:
        names = encoding.effects[place].variables
        owned.append(sorted(names - groups if len(names) == 1 else names - taken))
        taken |= names
    return owned


def _ratios(model: Model, names: list[str], asked: Mapping[str, Step], interval: str | None) -> pl.DataFrame:
    steps: dict[str, Step] = {}
    for variable in model.equations.encoding.variables:
        if isinstance(variable, Number) and variable.name in names:
            steps[variable.name] = _step(variable)
        elif isinstance(variable, Group) and variable.bare:
            for name in names:
                member = int(name.removeprefix(variable.name)) - 1
                steps[name] = readable_step(variable.low[member], variable.high[member])
    return model.odds_ratios({**steps, **asked}, only=names, interval=interval)


def _term_lines(model: Model, effect: Row, ratios: pl.DataFrame, tested: bool) -> list[list[str]]:
    strongest = ratios
    if ratios.height > MOST_RATIOS:
        weakness = pl.col("p_value") if tested else -pl.col("odds_ratio").log().abs()
        strongest = ratios.sort(weakness, nulls_last=True, maintain_order=True).head(MOST_RATIOS - 1)
    several = ratios["variable"].n_unique() > 1
    changes = [
        (_change(row, several), ratio(row["odds_ratio"]), between(row["lower"], row["upper"], ratio))
        for row in strongest.to_dicts()
    ]
    if strongest.height < ratios.height:
        changes.append((f"and {ratios.height - strongest.height:,} weaker", "", ""))
    test = (
        [decimals(effect["statistic"], 1), p_value(effect["p_value"])]
        if tested
        else [decimals(effect["importance"])]
    )
    lines: list[list[str]] = []
    for change, estimate, interval in changes or [(_nature(model, effect), "", "")]:
        name, figures = ("", [""] * len(test)) if lines else (shortened(effect["term"], 26), test)
        lines.append([name, change, estimate, *[interval] * tested, *figures])
    return lines


def _change(row: Row, named: bool) -> str:
    contrast = row["contrast"]
    if row["term"] == f"{row['variable']}[missing]" and _is_number(contrast.removeprefix("missing vs ")):
        contrast = "missing vs the mean"
    elif (
        contrast.startswith("per ")
        and row["term"] != f"{row['variable']}[{contrast}]"
        and _is_number(contrast[4:])
    ):
        contrast = f"per {significant(float(contrast[4:]), 1 if float(contrast[4:]) % 1 == 0 else 6)}"
    label = f"{shortened(row['level'], 14)}: " if "level" in row else ""
    variable = f"{shortened(row['variable'], 14)} " if named else ""
    setting = f", at {shortened(row['at'].replace(' = ', '='), 30)}" if row["at"] else ""
    if len(contrast) > 30:  # Each side is cut on its own, so that both can still be recognised.
        level, versus, reference = contrast.partition(" vs ")
        contrast = f"{shortened(level, 20 if versus else 30)}{versus}{shortened(reference, 12)}"
    return f"{label}{variable}{contrast}{setting}"


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def _nature(model: Model, effect: Row) -> str:
    """What a term without odds ratios of its own is."""
    variable = next(
        (each for each in model.equations.encoding.variables if each.name == effect["term"]), None
    )
    if isinstance(variable, Group):
        return f"group of {' x '.join(f'{side:,}' for side in variable.shape)} columns"
    return "one level only" if isinstance(variable, Factor) else "interaction"


def _left_out(weaker: int, unused: int, is_cut: bool) -> str | None:
    sentences = []
    if weaker:
        sentences.append(f"Not shown: {counted(weaker, 'weaker term')}.")
    if unused:
        sentences.append(f"{counted(unused, 'term has', 'terms have')} no effect in this fit.")
    if weaker or is_cut:
        way = (
            "add --show effects,odds-ratios" if on_command_line.get() else "call effects() and odds_ratios()"
        )
        sentences.append(f"To see everything, {way}.")
    return " ".join(sentences) or None


def _whole_model(model: Model) -> str:
    whole = model.whole_model().row(0, named=True)
    parts = [f"log-likelihood {decimals(whole['log_likelihood'], 2)}"]
    if whole["statistic"] is not None:
        chance = p_value(whole["p_value"])
        chance = f"< {chance[1:]}" if chance.startswith("<") else f"= {chance}"
        parts.insert(0, f"chi-square {decimals(whole['statistic'], 1)} on {whole['df']:,} df, p {chance}")
    if whole["aicc"] is not None:
        parts.append(f"AICc {decimals(whole['aicc'], 1)}")
    return f"Whole model: {'; '.join(parts)}."
