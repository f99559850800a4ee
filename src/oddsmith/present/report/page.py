"""Lays out the findings as one page, which may run its own scripts and fetch nothing."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from jinja2 import Environment, Template
from msgspec import Raw, Struct

from oddsmith.base.records import replace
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
from oddsmith.present.report.stored import CompiledTemplates
from oddsmith.present.wording import RATES, title_of

_MOST_BYTES = 3_000_000
_STYLES = ("explorer.css", "panels.css", "charts.css")
# They define everything, and start nothing.
SCRIPTS = (
    *("common.js", "state.js", "figures.js", "rules.js", "command.js", "controls.js", "plot.js"),
    *("explorer.js", "profiler.js"),
)
# The templates tell these apart by name, as in `content is Grid`.
_PARTS = (
    *(sections.Gap, sections.Phrase, sections.Grid, sections.LabelMatrix),
    *(sections.Plot, sections.SmallPlots, sections.Gallery, sections.FactList),
)


class ReportPage(Struct, frozen=True):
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


def render_chapters(title: str, formula: str, chapters: Mapping[str, Sequence[sections.Section]]) -> str:
    """A page of plain sections under their chapters' titles. A chapter without any is left out."""
    shown = [(f"chapter-{place}", *each) for place, each in enumerate(chapters.items()) if each[1]]
    heading = {"title": title, "formula": formula, "byline": ""}
    return _page("chapters.html", {}, "null", heading=heading, chapters=shown, has_rows=False)


def _filled_in(page: ReportPage) -> str:
    data = {
        "explorer": page.explorer and page.explorer.data,
        "profiler": page.profiler and page.profiler.data,
        "lines": page.lines,
    }
    return _page("report.html", data, page.profiler.scorer if page.profiler else "null", page=page)


def _page(template: str, data: Mapping[str, Any], scorer: str, **contents: Any) -> str:
    """`scorer` is the model as a function of the page's scripts."""
    scripts = [vega_bundle(), f"const predict = {scorer};", assets("report/static", *SCRIPTS, "start.js")]
    # Vega compiles its expressions, which needs eval. No text of a user's goes into one.
    rules = policy(f"{allowed(*scripts)} 'unsafe-eval'", "'unsafe-inline'")
    return lay_out(template, data, policy=rules, scripts=scripts, style=style_sheet(), **contents)


def style_sheet() -> str:
    """The styles of all that the templates make."""
    return themed("report/static", "report.css") + assets("report/static", *_STYLES) + theme_rules()


def lay_out(template: str | Template, data: Mapping[str, Any], **contents: Any) -> str:
    """A template's HTML. Its `embedded_data()` gives the scripts `data`, and the charts that it placed."""
    charts: list[Raw] = []

    def place_chart(definition: sections.Spec) -> int:
        charts.append(Raw(for_vega(definition)))
        return len(charts) - 1

    def embedded_data() -> str:
        text = as_json({"config": CONFIG, "charts": charts, **data})
        return text.replace("<", "\\u003c")  # In a script element only "<" can end the text early.

    found = report_templates().get_template(template)
    return found.render(contents, place_chart=place_chart, embedded_data=embedded_data)


@cache
def report_templates() -> Environment:
    """The report's templates, with the names that they use."""
    environment = templates("report/templates")
    environment.bytecode_cache = CompiledTemplates()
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
    return environment
