"""Vega, Vega-Lite and Vega-Embed as one script. Building it takes a second or two, so it is kept on disk."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version

from oddsmith.base.errors import DataError
from oddsmith.base.output import write_text
from oddsmith.present.report.stored import cache_folder


@cache
def vega_bundle() -> str:
    """The script. The stored copy starts with its own digest, so that a damaged one is built again."""
    name = f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError, UnicodeError, RuntimeError):
        digest, _, script = (cache_folder() / name).read_bytes().decode().partition("\n")
        if digest == _digest(script):
            return script
    import vl_convert

    script = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError, RuntimeError, DataError):  # There may be no home, or none that can be written to.
        cache_folder().mkdir(parents=True, exist_ok=True)
        write_text(cache_folder() / name, f"{_digest(script)}\n{script}")
    return script


def _digest(script: str) -> str:
    return f"// {hashlib.sha256(script.encode()).hexdigest()}"
