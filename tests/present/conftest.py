import os

import pytest
from support.drivers import DRIVERS
from support.pages import DESKTOP, Page, Site

BROWSERS = os.environ.get("ODDSMITH_BROWSERS", ",".join(DRIVERS)).split(",")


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
