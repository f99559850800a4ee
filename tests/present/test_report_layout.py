"""The report on a phone, on paper, in the dark and with markup. Any request or console error fails a test."""

import re

import numpy as np
import polars as pl
import pytest
from support.pages import DESKTOP, PHONE
from support.reports import SHARES, command, credit

import oddsmith as od

CHART_WIDTHS = """() => [...document.querySelectorAll(".chart svg")].map(svg => svg.width.baseVal.value)"""


def test_names_and_labels_stay_text(tmp_path, show):
    name, label = "</script><img src=x>", "<b>\"yes'\\"
    generator = np.random.default_rng(0)
    x = generator.normal(size=300)
    table = pl.DataFrame({name: x, "y": np.where(x + generator.logistic(size=300) > 0, label, "<i>no")})
    model = od.fit(table, "y ~ .", event=label).decide(0.4)
    model.report(tmp_path / "page.html", rows=True, saved_as="-it's $here.json")
    page = show(tmp_path / "page.html")
    page.wait_for("body[data-drawn]")
    assert page.count("img, h1 b, #answer i, #threshold i") == 0
    assert page.text("h1") == f"Predicting y: {label}"
    assert name in page.each("#changing th", "each => each.textContent")
    assert f"Labelled {label}" in page.each("#distributions text", "each => each.textContent")
    assert command(page).startswith("oddsmith decide './-it'\\''s $here.json' --rule 0.4")


def test_the_policy_forbids_every_request(named_report, show):
    policy = show(named_report("rating")[1]).attribute("meta[http-equiv=Content-Security-Policy]", "content")
    sources = {source for directive in policy.split(";") for source in directive.split()[1:]}
    assert policy.startswith("default-src 'none'")
    assert {source for source in sources if not source.startswith("'")} == {"data:"}
    assert "'self'" not in sources


def test_on_a_phone_long_counts_stay_whole_and_everything_has_a_name(show, tmp_path):
    table = credit().with_columns(times=pl.lit(2_345))
    model = od.fit(table, "Status ~ Seniority", event="bad", weights="times", split=SHARES)
    model.decide("0.4, review 0.2").report(tmp_path / "page.html")
    page = show(tmp_path / "page.html", PHONE)
    page.wait_for("body[data-drawn]")
    page.fill("#prevalence", "3")
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
    is_whole = """each => {
        const range = document.createRange();
        range.selectNodeContents(each);
        const [text, ...others] = range.getClientRects();
        return !text || (!others.length && text.width <= each.parentElement.clientWidth);
    }"""
    assert all(page.each(".counts dd, .card b, #figures b", is_whole))
    ticks = page.texts('#distributions .role-axis-label text:not([opacity="0"])')
    assert len(set(np.diff([float(tick) for tick in ticks if "%" not in tick]).round(9))) == 1
    assert (
        min(page.each("#answer *, #threshold *", "each => parseFloat(getComputedStyle(each).fontSize)")) >= 11
    )
    is_named = "each => Boolean(each.labels?.length || each.getAttribute('aria-label'))"
    assert all(page.each("input, select, [role=slider], [role=img], [role=group]", is_named))


def test_paper_is_the_same_from_a_phone_and_a_desktop(opened):
    layouts = []
    for size in (PHONE, DESKTOP):
        _, page = opened("band", size)
        # A printer takes the charts as they are when `beforeprint` ends, with no frame to refit them in.
        as_printed = page.evaluate(f"""async () => {{
            dispatchEvent(new Event("beforeprint"));
            for (let turn = 0; turn < 1000; turn++) await null;
            return ({CHART_WIDTHS})();
        }}""")
        page.emulate(paper=True)
        page.settle()
        page.settle()
        assert page.evaluate(CHART_WIDTHS) == pytest.approx(as_printed, abs=1)
        assert page.count_visible("#reset") == 0
        lines = page.each(
            "#distributions .mark-rule.role-mark line", "each => each.getBoundingClientRect().x"
        )
        tags = page.each("[role=slider]", "each => each.getBoundingClientRect().x")
        assert tags == pytest.approx(lines, abs=2.5)
        layouts.append(
            page.each("#threshold :is(.chart svg, table)", "each => each.getBoundingClientRect().width")
        )
    assert layouts[0] == pytest.approx(layouts[1], abs=1)


def test_in_the_dark_every_figure_stands_out(opened):
    _, page = opened("band")
    page.emulate(dark=True)
    colours = """each => {
        let behind = each;
        while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
        return [getComputedStyle(each).color, getComputedStyle(behind).backgroundColor];
    }"""

    def luminance(colour):
        channels = np.array(re.findall(r"\d+", colour)[:3], dtype=float) / 255
        linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722] + 0.05

    assert luminance(page.each("body", colours)[0][1]) < 0.1
    for pair in page.each(".headline, [data-figure], .counts dt, .tag, #standing, #typed, #command", colours):
        darker, lighter = sorted(map(luminance, pair))
        assert lighter / darker >= 4.5
