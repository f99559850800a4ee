"""`oddsmith export`."""

from argparse import Namespace

from oddsmith.api.model import load
from oddsmith.base.errors import DataError
from oddsmith.cli.answers import as_json
from oddsmith.cli.files import check_outputs
from oddsmith.cli.results import Result


def run(options: Namespace) -> Result:
    """Print or write a saved model's scoring formula."""
    if options.output == "-":
        options.output = None
    check_outputs(options, None)  # `export` checks the kind, once it has read --to.
    if options.to == "onnx" and options.output is None:
        raise DataError("An ONNX model isn't text, so it needs a file. Name one: --output model.onnx")
    exported = load(options.model).export(
        options.to,
        options.output,
        dialect=options.dialect,
        table=options.table,
        columns=options.columns,
        reasons=options.reasons,
    )
    text = exported if isinstance(exported, str) else None
    remarks = [] if options.output is None else [f"Wrote {options.output}."]
    if options.json:
        return Result(as_json({"to": options.to, "export": text, "output": options.output}), remarks)
    if text is None or options.output:
        return Result((), remarks)
    return Result((text.rstrip("\n") + "\n").encode(), remarks)
