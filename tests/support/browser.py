"""Opens our pages in headless Chromium, and watches for requests and console errors.

A test module imports both fixtures: `from support.browser import browser, open_page  # noqa: F401`.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pytest
from support import tools

DESKTOP = (1280, 900)
PHONE = (375, 740)


@dataclass
class Visit:
    """`page` is Playwright's. `requests` leaves out the page's own file and `data:` addresses."""

    page: Any
    requests: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@pytest.fixture(scope="module")
def browser():
    executable = tools.chromium()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable)
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser):
    """`open_page(path, size=PHONE)` gives a Visit. Any request or console error fails the test."""
    contexts, visits = [], []

    def open_(path, size=DESKTOP, **options):
        width, height = size
        contexts.append(
            browser.new_context(viewport={"width": width, "height": height}, offline=True, **options)
        )
        visits.append(watch(contexts[-1].new_page(), Path(path).resolve().as_uri()))
        return visits[-1]

    yield open_
    for context in contexts:
        context.close()
    faults = [fault for visit in visits for fault in (*visit.requests, *visit.errors)]
    assert not faults, faults


def watch(page, address):
    visit = Visit(page)

    def requested(request):
        is_own = unquote(request.url.partition("#")[0]) == unquote(address)
        if not is_own and not request.url.startswith("data:"):
            visit.requests.append(request.url)

    page.on("request", requested)
    page.on("console", lambda message: message.type == "error" and visit.errors.append(message.text))
    page.on("pageerror", lambda error: visit.errors.append(str(error)))
    page.goto(address)
    return visit
