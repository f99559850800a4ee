"""Lays out the findings as one page, which may run its own scripts and fetch nothing."""

from dataclasses import dataclass, replace
from functools import cache

from jinja2 import Template
from msgspec import Raw

from oddsmith.base.version import __version__
from oddsmith.present import sections
from oddsmith.present.charts.matrix import DEEPEST_SHADE, is_numbered
from oddsmith.present.charts.style import CONFIG, as_json, for_vega, split_look
from oddsmith.present.colours import theme_rules
from oddsmith.present.findings.full import Findings
from oddsmith.present.numerals import shortened
from oddsmith.present.pages import allowed, assets, policy, templates, themed
from oddsmith.present.report.bundle import vega_bundle
from oddsmith.present.report.explorer import Explorer
from oddsmith.present.report.profiler import TOO_LARGE, Profiler
from oddsmith.present.wording import RATES, title_of

_MOST_BYTES = 3_000_000
_STYLES = ("explorer.css", "panels.css", "charts.css")
_SCRIPTS = (
    *("common.js", "state.js", "figures.js", "rules.js", "command.js", "controls.js", "plot.js"),
    *("explorer.js", "profiler.js", "start.js"),
)
# The templates tell these apart by name, as in `content is Grid`.
_PARTS = (
    *(sections.Gap, sections.Phrase, sections.Grid, sections.LabelMatrix),
    *(sections.Plot, sections.SmallPlots, sections.Gallery),
)


@dataclass(frozen=True)
class ReportPage:
    """The findings, with the two parts that only a page can have. `lines` is any threshold, in words."""

    findings: Findings
    lines: str
    explorer: Explorer | None
    profiler: Profiler | None = None


def render(page: ReportPage) -> str:
    """The page's HTML. Only the profiler grows with the model, so it gives way if that would be too large."""
    text = _filled_in(page)
    if page.profiler and len(text.encode()) >= _MOST_BYTES:
        return _filled_in(replace(page, profiler=TOO_LARGE))
    return text


def _filled_in(page: ReportPage) -> str:
    charts: list[Raw] = []

    def place_chart(definition: sections.Spec) -> int:
        charts.append(Raw(for_vega(definition)))
        return len(charts) - 1

    def embedded_data() -> str:
        data = {
            "config": CONFIG,
            "charts": charts,
            "explorer": page.explorer and page.explorer.data,
            "profiler": page.profiler and page.profiler.data,
            "lines": page.lines,
        }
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
    environment.globals |= {
        "version": __version__,
        "rates": RATES,
        "deepest_shade": DEEPEST_SHADE,
        "is_numbered": is_numbered,
        "split_look": split_look,
        "title_of": title_of,
    }
    environment.filters["shortened"] = shortened
    for part in _PARTS:
        environment.tests[part.__name__] = lambda value, part=part: isinstance(value, part)
    return environment.get_template("report.html")
