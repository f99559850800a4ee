"""`oddsmith monitor`."""

from argparse import Namespace
from typing import Any

from oddsmith.api.monitor import Monitor
from oddsmith.base.records import replace
from oddsmith.cli.answers import answer
from oddsmith.cli.files import check_outputs, open_data, source_options
from oddsmith.cli.results import Result
from oddsmith.model.monitoring.monitor import Monitoring, monitor
from oddsmith.model.monitoring.tables import why_untested
from oddsmith.present.monitoring.findings import summary
from oddsmith.storage.file import load

FINDING = 1


def run(options: Namespace) -> Result:
    """Compare new rows with those that a saved model was fitted to. A finding gives the exit status 1."""
    check_outputs(options)
    found = monitor(
        load(options.model), open_data(options), options.label, options.time, source_options(options)
    )
    remarks = []
    if options.report is not None:
        Monitor(found).report(options.report)
        remarks.append(f"Wrote {options.report}.")
    result = answer(options, lambda: summary(found), lambda: _facts(found), remarks=remarks)
    return replace(result, status=0 if found.ok else FINDING)


def _facts(found: Monitoring) -> dict[str, Any]:
    face = Monitor(found)
    untested = why_untested(found)
    tables = {"drift": face.drift, "alarms": face.alarms, "measures": face.measures}
    return {
        "ok": face.ok,
        "findings": face.findings,
        "rows": found.tally.rows,
        **{name: table() for name, table in tables.items()},
        "new_levels": face.new_levels(),
        "guarantee": None if untested else face.guarantee(),
        "guarantee_refused": untested,
        "by_period": {name: table(by_period=True) for name, table in tables.items()}
        if len(found.periods)
        else None,
    }
