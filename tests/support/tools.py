"""Programs that some tests need. Without one a test skips, unless ODDSMITH_REQUIRE_TOOLS is set, as in CI."""

import os
import shutil
from pathlib import Path

import pytest


def require(*names, folders=()):
    """The path of the first of these programs found, on PATH or in `folders`."""
    search = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])
    for name in names:
        if found := shutil.which(name, path=search):
            return found
    reason = f"{names[0]} is not installed"
    if os.environ.get("ODDSMITH_REQUIRE_TOOLS"):
        pytest.fail(f"{reason}, and ODDSMITH_REQUIRE_TOOLS forbids skipping", pytrace=False)
    pytest.skip(reason)


def chromium():
    return require("chromium", "chromium-browser", "google-chrome")


def node():
    return require("node", "nodejs")


def postgresql(program="initdb"):
    """One of PostgreSQL's programs, which Debian keeps off PATH."""
    return require(program, folders=sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
