"""`oddsmith worksheet`."""

from argparse import Namespace

from oddsmith.base.output import PAGE
from oddsmith.cli.answers import as_json
from oddsmith.cli.files import check_outputs, given
from oddsmith.cli.results import Result
from oddsmith.present.worksheet.page import worksheet


def run(options: Namespace) -> Result:
    """Write the worksheet, and its key if one is named."""
    check_outputs(options, PAGE)
    worksheet(options.output, labels=options.answers, **given(options, "logits", "thresholds", "seed", "key"))
    remarks = [f"Wrote the worksheet to {options.output}."]
    if options.key is not None:
        remarks.append(f"Wrote the answer key to {options.key}.")
    if options.json:
        return Result(as_json({"output": options.output, "key": options.key}), remarks)
    return Result((), remarks)
