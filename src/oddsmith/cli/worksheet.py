"""`oddsmith worksheet`."""

from argparse import Namespace

import oddsmith
from oddsmith.cli.files import check_outputs
from oddsmith.cli.results import Result
from oddsmith.cli.tables import as_json


def run(options: Namespace) -> Result:
    check_outputs(options, table=False)
    given = {"logits": options.logits, "labels": options.answers, "thresholds": options.thresholds}
    given |= {"seed": options.seed, "key": options.key}
    oddsmith.worksheet(options.output, **{name: value for name, value in given.items() if value is not None})
    remarks = [f"Wrote the worksheet to {options.output}."]
    remarks += [f"Wrote the answer key to {options.key}."] * (options.key is not None)
    return Result(as_json({"output": options.output, "key": options.key}) if options.json else (), remarks)
