"""What monitoring found, in sentences and tables."""

from collections.abc import Iterator

import numpy as np

from oddsmith.base.arrays import Flags
from oddsmith.base.logistic import sigmoid
from oddsmith.base.words import amount, counted, listed, option
from oddsmith.decision.rules.reasons import limit_text
from oddsmith.decision.sentences import percent, stated
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.number import Number
from oddsmith.formula.values import numbers_as_text
from oddsmith.model.monitoring import tables
from oddsmith.model.monitoring.drift import LEAST_RISE, Drift
from oddsmith.model.monitoring.histograms import Histogram
from oddsmith.model.monitoring.monitor import Monitoring, prevalence_of
from oddsmith.model.monitoring.rates import Rate
from oddsmith.model.monitoring.watched import Watched
from oddsmith.present import numerals
from oddsmith.present.sections import Fact, FactList, Grid, Section

_MOST_COLUMNS = 12
_MOST_NEW_LEVELS = 3
_TITLES = {
    "alarm_rate": "Alarm rate",
    "review_rate": "Share sent to review",
    "unscored": "Share of rows not scored",
    "recall": "Recall",
    "fpr": "False-alarm rate",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "event_rate": "Share of events",
}
_TRIALS = {"recall": "event", "fpr": "non-event", "precision": "alarm"}


def title_of(rate: Rate) -> str:
    """The name of a rate, as it opens a line."""
    return _TITLES.get(rate.name) or f"Share {rate.name}"


def period_names(found: Monitoring) -> list[str]:
    """Each period by its start."""
    periods = found.periods
    if periods.dtype.is_float():
        return numbers_as_text(periods.to_numpy()).to_list()
    form = {"year": "%Y", "quarter": "%Y Q%q", "month": "%Y-%m"}.get(found.period_name, "%Y-%m-%d")
    return periods.dt.strftime(form).to_list()


def verdict(found: Monitoring) -> str:
    """Such as "2 findings in 1,000 rows"."""
    count = len(list(sentences(found)))
    return f"{counted(count, 'finding') if count else 'no finding'} in {counted(found.tally.rows, 'row')}"


# The findings.


def sentences(found: Monitoring) -> Iterator[str]:
    """A sentence or two for each finding: the guarantee's, the rates', the score's, and then the columns'."""
    yield from _broken_limits(found)
    for rate in (*found.error_rates, *found.decision_rates):
        if (flags := found.is_found(rate)).any():
            yield _rate_sentence(found, rate, flags)
    if found.score is not None and (flags := found.is_found(found.score)).any():
        yield _score_sentence(found, found.score, flags)
    for watched, drift in found.columns:
        if (flags := found.is_found(drift)).any():
            yield column_sentence(found, watched, drift, flags)


def _broken_limits(found: Monitoring) -> Iterator[str]:
    for test in found.tests:
        look = test.broken_at(found.limit_alpha)
        if look is None:
            continue
        trial = (
            "subject" if found.counting.by_subject and found.tally.subjects else _TRIALS[test.limit.measure]
        )
        failed = test.failures[-1] / test.trials[-1]
        overall = percent(1 - failed if test.limit.is_floor else failed)
        when = ""
        if (clock := found.counting.clock) is not None:
            time = numbers_as_text(test.times[look : look + 1], clock.is_date).item()
            if clock.unit is not None:
                time = f"the end of the {clock.unit} from {time}"
            when = f" That was clear by {time}, after {counted(test.trials[look], trial)}."
        yield (
            f"The guarantee of {limit_text(test.limit)} is broken.{when} "
            f"Over all {counted(test.trials[-1], trial)} it is {overall}."
        )


def _when(found: Monitoring, flags: Flags) -> tuple[int, str]:
    """The batch to quote, which is the last period with the finding if there is one, and the words for it."""
    if not flags[1:].any():
        return 0, ""
    names = period_names(found)
    first, *_ = places = np.flatnonzero(flags[1:])
    last = int(places[-1])
    unit = found.period_name
    if len(places) == 1:
        return last + 1, f" in the {unit} {'from ' if unit in ('week', 'period') else ''}{names[last]}"
    return last + 1, f" in {len(places)} of {len(names)} {unit}s, first at {names[first]}. At {names[last]}"


def _score_sentence(found: Monitoring, drift: Drift, flags: Flags) -> str:
    place, when = _when(found, flags)
    histogram = drift.histogram
    before = histogram.in_sets(histogram.shares)
    after = histogram.in_sets(drift.shares[place])
    largest = int(np.abs(after - before).argmax())
    state = "rows have more than {} points" if _is_card(found) else "probabilities are below {}"
    edge = _score_edges(found, histogram)[largest]
    return (
        f"The scores have drifted{when}: {percent(after[largest])} of the {state.format(edge)}, "
        f"against {percent(before[largest])} before."
    )


def _is_card(found: Monitoring) -> bool:
    return found.model.equations.encoding.points is not None


def _score_edges(found: Monitoring, histogram: Histogram) -> list[str]:
    """As probabilities or, for a card, as the most points that reach each edge."""
    if (card := found.model.equations.encoding.points) is not None:
        return [str(card.most_points_at(edge)) for edge in histogram.edges]
    log_odds = np.array(histogram.edges)
    if found.model.recalibration is not None:
        log_odds = found.model.recalibration.log_odds(log_odds)
    return [numerals.significant(probability, 2) for probability in sigmoid(log_odds)]


def score_cell_names(found: Monitoring, histogram: Histogram) -> list[str]:
    """The name of each cell of the scores' histogram, from the safest to the riskiest."""
    edges = _score_edges(found, histogram)
    first, others = ("> {}", "up to {}") if _is_card(found) else ("< {}", "from {}")
    return [first.format(edges[0]) if edges else "any score", *map(others.format, edges), "(not scored)"]


def _rate_sentence(found: Monitoring, rate: Rate, flags: Flags) -> str:
    place, when = _when(found, flags)
    way = "high" if rate.rates[place] > rate.expected[place] else "low"
    basis = "the probabilities add up to {}" if _is_predicted(found, rate) else "{} was expected"
    title = title_of(rate)
    text = (
        f"The {title[0].lower()}{title[1:]} is too {way}{when}: {percent(rate.rates[place])}, "
        f"where {basis.format(percent(rate.expected[place]))}."
    )
    if rate.name == "unscored" and found.tally.problem:
        text += f" In one of them, {found.tally.problem}."
    return text


def _is_predicted(found: Monitoring, rate: Rate) -> bool:
    return rate.name == "event_rate" and prevalence_of(found.model) is None


def column_sentence(found: Monitoring, watched: Watched, drift: Drift, flags: Flags) -> str:
    """A column's drift, by the set of its cells whose share has changed most."""
    place, when = _when(found, flags)
    histogram = drift.histogram
    before = histogram.in_sets(histogram.shares)
    after = histogram.in_sets(drift.shares[place])
    if drift.far[place] >= LEAST_RISE:
        return (
            f"{watched.column} has drifted{when}: {percent(drift.far[place])} of the rows are far outside "
            "its range in training."
        )
    # On this scale chance is alike for every share, so a rise from nothing isn't passed over.
    changes = np.arcsin(np.sqrt(after.clip(0, 1))) - np.arcsin(np.sqrt(before.clip(0, 1)))
    # Of a factor, the level that has gained says more than those that have lost.
    largest = int((np.abs(changes) if histogram.levels is None else changes).argmax())
    if largest == len(before) - 1:
        state = "lack it"
    elif histogram.levels is None:
        of_what = "are" if _is_plain(watched) else f"have {watched.name}"
        state = f"{of_what} below {edge_names(watched, histogram)[largest]}"
    elif largest < len(histogram.levels):
        state = f'are "{cell_names(watched, histogram)[largest]}"'
    else:
        new = [
            f'"{level:.40}"'
            for (name, level), _ in found.tally.new_levels.most_common()
            if name == watched.name
        ]
        state = "have a rare level"
        if new:
            state = f"have a new or rare level, such as {listed(new[:_MOST_NEW_LEVELS], joiner='or')}"
    return (
        f"{watched.column} has drifted{when}: {percent(after[largest])} of the rows {state}, "
        f"against {percent(before[largest])} in training."
    )


def _is_plain(watched: Watched) -> bool:
    return not isinstance(watched.variable, Number) or watched.variable.column is not None


def edge_names(watched: Watched, histogram: Histogram) -> list[str]:
    """A number's edges as its column writes them."""
    return numbers_as_text(np.array(histogram.edges), watched.is_date).to_list()


def cell_names(watched: Watched, histogram: Histogram) -> list[str]:
    """The name of each of a histogram's cells."""
    if isinstance(watched.variable, Factor):
        known = watched.variable.levels
        levels = numerals.shortened_apart([known[code] for code in histogram.levels or ()])
        return [*levels, "(rare)", "(new)", "(missing)"]
    edges = edge_names(watched, histogram)
    first = f"< {edges[0]}" if edges else "any value"
    return [first, *(f"from {edge}" for edge in edges), "(missing)"]


# The summary.


def summary(found: Monitoring) -> list[Section]:
    """The findings, and then the tables behind them."""
    sections = [
        answer_section(found),
        guarantee_section(found),
        rates_section(found),
        drift_section(found, _MOST_COLUMNS),
        periods_section(found),
    ]
    return list(filter(None, sections))


def answer_section(found: Monitoring) -> Section:
    """The findings, and what couldn't be checked."""
    facts = [Fact("", sentence) for sentence in sentences(found)]
    clear = "Nothing has changed by more than chance and by enough to matter."
    return Section(
        f"Monitoring: {verdict(found)}", [FactList(facts) if facts else clear, *_limits(found)], wide=True
    )


def _limits(found: Monitoring) -> Iterator[str]:
    model = found.model
    baseline = model.results.baseline_under(model.policy)
    if baseline is None:
        yield (
            "This model's file has no counts of its training rows, so the columns and the score weren't "
            "checked for drift. To get them, fit the model again and save it."
        )
    elif baseline.prevalence != prevalence_of(model):
        yield (
            "This model's counts of its training rows are for another share of events than its threshold is, "
            "so the columns and the score weren't checked for drift. Fit it again, decide, and then save."
        )
    if np.isnan(found.decision_rates[0].expected[0]):
        yield (
            "The model has no fair figure for how often it should raise an alarm, so that wasn't checked. "
            f"Fit it with {option('split', (60, 20, 20))}, or choose its threshold on other rows."
        )
    if reason := tables.why_untested(found):
        yield f"The guarantee wasn't tested. {reason}"
    elif reason := tables.why_labels_mislead(found):
        yield reason
    elif not found.labelled:
        checked = "the guarantee" if model.choice is not None and model.choice.promise else "its errors"
        yield f"No row has a label, so {checked} can't be checked. Labels on a random sample are enough."


def guarantee_section(found: Monitoring) -> Section | None:
    """Each limit's test."""
    if not found.tests:
        return None
    rows = []
    for test in found.tests:
        trials = float(test.trials.max(initial=0))
        failed = test.failures[-1] / trials if trials else None
        share = 1 - failed if failed is not None and test.limit.is_floor else failed
        limit = f"{'at least' if test.limit.is_floor else 'at most'} {stated(test.limit.bound)}"
        result = "not refuted" if test.broken_at(found.limit_alpha) is None else "broken"
        result = result if trials else "untested"
        name = _TITLES[test.limit.measure]
        rows.append(
            [name, limit, numerals.rate(share), amount(trials), numerals.p_value(test.p_value), result]
        )
    method = (
        "This test stays valid however often you run it on a growing file. Unscored events count as missed."
    )
    grid = Grid(("Measure", "Promised", "Found", "Of", "p-value", "Guarantee"), rows, "<<>>><")
    return Section("The guarantee", [grid, method], wide=True)


def rates_section(found: Monitoring) -> Section:
    """Each rate with its interval, beside the one that was expected."""
    rates = [*found.decision_rates, *found.error_rates]
    table = tables.rate_table(found, rates, by_period=False)
    rows = [
        [
            title_of(rate),
            numerals.with_interval(row["rate"], row["lower"], row["upper"], numerals.rate),
            numerals.rate(row["expected"]),
            amount(round(row["n"])),
            "changed" if row["drifted"] else "",
        ]
        for rate, row in zip(rates, table.iter_rows(named=True), strict=True)
    ]
    source = f"What is expected comes from {found.expectation.source}"
    if any(rate.name == "event_rate" for rate in rates):
        basis = "the probabilities" if prevalence_of(found.model) is None else "the stated prevalence"
        source += f", and for the share of events from {basis}"
    grid = Grid(("Measure", "Found (95% interval)", "Expected", "Of", ""), rows, "<>>><")
    return Section("Rates", [grid, f"{source}.", "Alarms and errors are counted among the scored rows."])


def drift_section(found: Monitoring, most: int) -> Section | None:
    """The columns that move the predictions most, with any others that have drifted."""
    table = tables.drift_table(found, by_period=False)
    if table.is_empty():
        return None
    every = list(table.iter_rows(named=True))
    shown = [
        row
        for place, row in enumerate(every)
        if place < most or row["drifted"] or row["column"] == tables.SCORE
    ]
    rows = [
        [
            numerals.shortened(row["column"], 30),
            numerals.decimals(row["move"], 2),
            numerals.rate(row["gap"]),
            numerals.decimals(row["psi"]),
            numerals.p_value(row["p_value"]),
            "drifted" if row["drifted"] else "",
        ]
        for row in shown
    ]
    key = (
        f"Move is about how far the column's change shifts a row's {found.model.link.scale_name}. Gap is the "
        "share of rows that has changed sides at some value, or changed level. PSI decides nothing."
    )
    rest = f"Not shown: {counted(len(every) - len(shown), 'more column')}." if len(shown) < len(every) else ""
    grid = Grid(("Column", "Move", "Gap", "PSI", "p-value", ""), rows, "<>>>><")
    return Section("Drift, by its effect on the predictions", [grid, key, rest], wide=True)


def periods_section(found: Monitoring) -> Section | None:
    """Each period's main rates, and what had changed in it."""
    if found.periods.is_empty():
        return None
    shown = [found.decision_rates[0], *found.error_rates[:2]]
    named: list[tuple[str, Drift | Rate]] = [(watched.column, drift) for watched, drift in found.columns]
    named += [(title_of(rate).lower(), rate) for rate in (*found.decision_rates, *found.error_rates)]
    named += [] if found.score is None else [("scores", found.score)]
    flags = [(name, found.is_found(each)) for name, each in named]
    rows = [
        [
            period,
            amount(round(found.decision_rates[-1].totals[place])),
            *(numerals.rate(rate.rates[place]) for rate in shown),
            listed([name for name, each in flags if each[place]], most=3),
        ]
        for place, period in enumerate(period_names(found), 1)
    ]
    header = (found.period_name.capitalize(), "Rows", *map(title_of, shown), "Changed")
    grid = Grid(header, rows, f"<>{'>' * len(shown)}<", elastic=len(header) - 1)
    return Section(f"By {found.period_name}", [grid], wide=True)
