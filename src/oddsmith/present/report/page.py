"""Puts the report's parts into one page, which may run its own scripts and fetch nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from jinja2 import Environment

from oddsmith import __version__
from oddsmith.present.charts.style import CONFIG, Spec, as_json, split_look
from oddsmith.present.numerals import shortened
from oddsmith.present.pages import allowed, assets, policy, templates, themed
from oddsmith.present.report.answer import Answer
from oddsmith.present.report.bundle import vega_bundle
from oddsmith.present.report.explorer import RATES, Explorer
from oddsmith.present.report.panels import Panel, split_title
from oddsmith.present.report.profiler import TOO_LARGE, Profiler

MOST_BYTES = 3_000_000
_SCRIPTS = ("common.js", "explorer.js", "profiler.js", "start.js")


@dataclass(frozen=True)
class Page:
    answer: Answer
    explorer: Explorer | None
    labels: Sequence[Panel] = ()
    model: Sequence[Panel] = ()
    scores: Sequence[Panel] = ()
    profiler: Profiler | None = None
    images: Sequence[Panel] = ()
    has_rows: bool = False


def render(page: Page) -> str:
    """Only the profiler grows with the model, so it is what gives way if the file would be too large."""
    text = _filled_in(page)
    if page.profiler and len(text.encode()) >= MOST_BYTES:
        return _filled_in(replace(page, profiler=TOO_LARGE))
    return text


def _filled_in(page: Page) -> str:
    charts: list[Spec] = []

    def place_chart(definition: Spec) -> int:
        charts.append({key: value for key, value in definition.items() if key != "config"})
        return len(charts) - 1

    def embedded_data() -> str:
        parts = {
            name: part and part.data
            for name, part in (("explorer", page.explorer), ("profiler", page.profiler))
        }
        # Within a script element only "<" can end the text early.
        return as_json({"config": CONFIG, "charts": charts, **parts}).replace("<", "\\u003c")

    scorer = page.profiler.scorer if page.profiler and page.profiler.scorer else "null"
    scripts = [vega_bundle(), f"const predict = {scorer};", assets("report/static", *_SCRIPTS)]
    return (
        _environment()
        .get_template("report.html")
        .render(
            page=page,
            # Vega compiles its expressions, which needs eval. No text of a user's goes into one.
            policy=policy(f"{allowed(*scripts)} 'unsafe-eval'", "'unsafe-inline'"),
            scripts=scripts,
            style=themed("report/static", "report.css"),
            place_chart=place_chart,
            embedded_data=embedded_data,
        )
    )


@cache
def _environment() -> Environment:
    environment = templates("report/templates")
    environment.globals |= {
        "version": __version__,
        "rates": RATES,
        "split_look": split_look,
        "split_title": split_title,
    }
    environment.filters["shortened"] = shortened
    return environment
