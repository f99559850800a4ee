"""`oddsmith app`."""

from argparse import Namespace
from functools import partial

from oddsmith.app.launch import serve
from oddsmith.base.output import write_standard_output
from oddsmith.cli.answers import as_json
from oddsmith.cli.results import Result, say, tell


def run(options: Namespace) -> Result:
    """Serve the app until it is interrupted. The first line of output is its address."""

    def ready(address: str) -> None:
        if options.json:
            write_standard_output(as_json({"address": address}))
        else:
            say(address)
        tell("oddsmith is running at that address, for this machine only. Press Ctrl+C to stop it.")

    return Result(partial(serve, options.files, options.port, opens_browser=options.browser, ready=ready))
