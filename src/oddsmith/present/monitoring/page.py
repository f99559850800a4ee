"""The report of a monitored batch."""

import numpy as np

from oddsmith.base.forks import require_polars
from oddsmith.base.output import PathLike, write_text
from oddsmith.base.records import replace
from oddsmith.decision.rules.reasons import limit_text
from oddsmith.model.monitoring.drift import Drift
from oddsmith.model.monitoring.monitor import Monitoring
from oddsmith.present.monitoring import charts, findings
from oddsmith.present.pages import check_page_destination
from oddsmith.present.report.page import render_chapters
from oddsmith.present.sections import Plot, Section

_MOST_COLUMNS = 200
_FEWEST_DRAWN = 2
_MOST_DRAWN = 12
_MOST_RATES = 8


def write_monitoring_report(found: Monitoring, path: PathLike) -> None:
    """Write the findings with their tables and charts."""
    require_polars("A report")
    check_page_destination(path, found.inputs)
    found = replace(found, tally=found.tally.without_cells())
    page = render_chapters("Monitoring", found.model.formula, monitoring_chapters(found))
    write_text(path, page, found.inputs)


def monitoring_chapters(found: Monitoring) -> dict[str, list[Section]]:
    """The sections under each chapter's title."""
    rates = [findings.guarantee_section(found), findings.rates_section(found), _calibration_section(found)]
    chapters = {
        "The answer": [findings.answer_section(found), *rates],
        "Over time": [*_time_sections(found), findings.periods_section(found)],
        "The columns": [
            findings.drift_section(found, _MOST_COLUMNS),
            _score_section(found),
            *_histogram_sections(found),
        ],
    }
    return {title: list(filter(None, sections)) for title, sections in chapters.items()}


def _calibration_section(found: Monitoring) -> Section | None:
    if all(rate.name != "event_rate" for rate in found.error_rates):
        return None
    caption = "Points on the diagonal mean that a probability can still be taken at its word."
    return Section("Calibration", [caption, Plot(charts.calibration(found))])


def _time_sections(found: Monitoring) -> list[Section]:
    if found.periods.is_empty():
        return []
    sections = [
        Section(
            f"The guarantee of {limit_text(test.limit)}",
            ["It is broken once the evidence reaches the dashed line.", Plot(charts.evidence(found, test))],
        )
        for test in found.tests
        if len(test.times)
    ]
    caption = "Bars are 95% intervals. The dashed line was promised or expected. A diamond is a finding."
    rates = [rate for rate in (*found.decision_rates, *found.error_rates) if rate.counts[0]]
    for place, rate in enumerate(rates[:_MOST_RATES]):
        plot = Plot(charts.rate_by_period(found, rate))
        sections.append(Section(findings.title_of(rate), ["" if place else caption, plot]))
    return sections


def _score_section(found: Monitoring) -> Section | None:
    if found.score is None:
        return None
    title = "The probabilities" if found.model.equations.encoding.points is None else "The points"
    names = findings.score_cell_names(found, found.score.histogram)
    return _histogram_section(found, found.score, title, names, "Before")


def _histogram_sections(found: Monitoring) -> list[Section]:
    """The columns that have drifted, or else the first few."""
    sections = []
    for rank, (watched, drift) in enumerate(found.columns):
        if found.is_found(drift).any() or rank < _FEWEST_DRAWN:
            names = findings.cell_names(watched, drift.histogram)
            sections.append(_histogram_section(found, drift, watched.column, names, "Training"))
    return sections[:_MOST_DRAWN]


def _histogram_section(found: Monitoring, drift: Drift, title: str, names: list[str], before: str) -> Section:
    """The last period in which it had drifted, or else the whole batch."""
    place = int(np.flatnonzero(found.is_found(drift)).max(initial=0))
    if place:
        title += f", {findings.period_names(found)[place - 1]}"
    return Section(title, [Plot(charts.histograms(names, drift, place, before))])
