"""Puts the report's parts into one page, which may run its own scripts and fetch nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from jinja2 import Template
from msgspec import Raw

from oddsmith.base.version import __version__
from oddsmith.base.words import amount, spelt
from oddsmith.present.charts.style import CONFIG, Spec, as_json, for_vega, split_look, theme_rules
from oddsmith.present.numerals import shortened
from oddsmith.present.pages import allowed, assets, policy, templates, themed
from oddsmith.present.report.answer import Answer
from oddsmith.present.report.bundle import vega_bundle
from oddsmith.present.report.explorer import Explorer
from oddsmith.present.report.panels import Panel
from oddsmith.present.report.profiler import TOO_LARGE, Profiler
from oddsmith.present.wording import RATES, title_of

MOST_BYTES = 3_000_000
_STYLES = ("explorer.css", "panels.css", "charts.css")
_SCRIPTS = (
    *("common.js", "state.js", "figures.js", "rules.js", "command.js", "controls.js", "plot.js"),
    *("explorer.js", "profiler.js", "start.js"),
)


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
    charts: list[Raw] = []

    def place_chart(definition: Spec) -> int:
        charts.append(Raw(for_vega(definition)))
        return len(charts) - 1

    def embedded_data() -> str:
        explorer, profiler = (part and part.data for part in (page.explorer, page.profiler))
        data = {"config": CONFIG, "charts": charts, "explorer": explorer, "profiler": profiler}
        data["lines"] = page.answer.decision and page.answer.decision.lines
        return as_json(data).replace("<", "\\u003c")  # In a script element only "<" can end the text early.

    scorer = page.profiler.scorer if page.profiler else "null"
    scripts = [vega_bundle(), f"const predict = {scorer};", assets("report/static", *_SCRIPTS)]
    return _template().render(
        page=page,
        # Vega compiles its expressions, which needs eval. No text of a user's goes into one.
        policy=policy(f"{allowed(*scripts)} 'unsafe-eval'", "'unsafe-inline'"),
        scripts=scripts,
        style=themed("report/static", "report.css") + assets("report/static", *_STYLES) + theme_rules(),
        place_chart=place_chart,
        embedded_data=embedded_data,
    )


@cache
def _template() -> Template:
    environment = templates("report/templates")
    environment.globals |= {"version": __version__, "rates": RATES}
    environment.globals |= {each.__name__: each for each in (spelt, split_look, title_of)}
    environment.filters |= {"shortened": shortened, "amount": amount}
    return environment.get_template("report.html")
