import shutil
from functools import cache

import pytest
from support.drivers import BROWSERS, DRIVERS
from support.pages import DESKTOP, Page, Site
from support.reports import (
    CREDIT,
    MODELS,
    RULES,
    outside_scores,
    rare_table,
)


@pytest.fixture(scope="session")
def site():
    with Site() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="session", params=BROWSERS)
def driver(request):
    with DRIVERS[request.param]() as started:
        yield started


@pytest.fixture
def show(driver, site):
    """`show(path, size=PHONE)` opens a page in the one tab. Any request or error fails the test."""
    page = Page(driver, site)
    yield lambda path, size=DESKTOP: page.open(path, size)
    page.keep_faults()
    driver.get(site.address())
    page.evaluate("() => { localStorage.clear(); sessionStorage.clear(); }")
    assert not page.faults


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("reports")
    shutil.copy(CREDIT, path)
    (path / "out").mkdir()
    rare_table().head(20_000).write_csv(path / "scores.csv")
    return path


@pytest.fixture(scope="session")
def named_report(folder):
    """A named model or set of scores, and its report. A model's file is out/NAME.json.

    Only "band" has the panels below the explorer, which are slow to work out and to draw.
    """

    @cache
    def write(name):
        with pytest.MonkeyPatch.context() as patch:
            if name != "band":
                patch.setattr("oddsmith.present.findings.full._model_chapter", lambda *_: [])
                patch.setattr("oddsmith.present.findings.full._scores_chapter", lambda *_: [])
            return subject_and_report(name)

    def subject_and_report(name):
        path = folder / f"{name}.html"
        if name in RULES:
            subject = outside_scores(name)
            subject.report(path, RULES[name])
            return subject, path
        subject = MODELS[name]()
        subject.save(folder / "out" / f"{name}.json")
        subject.report(path, rows=True, saved_as=f"out/{name}.json")
        return subject, path

    return write


@pytest.fixture
def opened(named_report, show):
    def open_drawn(name, size=DESKTOP):
        subject, path = named_report(name)
        page = show(path, size)
        page.wait_for("body[data-drawn]")
        return subject, page

    return open_drawn
