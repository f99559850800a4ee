"""`oddsmith screen`."""

from argparse import Namespace

import polars as pl

from oddsmith.api.screen import screen
from oddsmith.base.words import counted
from oddsmith.cli.answers import answer
from oddsmith.cli.design import design_keywords
from oddsmith.cli.files import check_outputs, given, open_data, reading_options
from oddsmith.cli.fitting import split_of
from oddsmith.cli.results import Result
from oddsmith.present.numerals import grid_of
from oddsmith.present.sections import Grid, Section

_BASELINE = pl.col("baseline_misclassification").alias("baseline")
_PRINTED = ("term", "df", "statistic", "p_value", "fdr_p_value", "misclassification", _BASELINE, "problem")


def run(options: Namespace) -> Result:
    """Fit each column alone against the label, and print the strongest."""
    check_outputs(options)
    roles = given(options, "event", "ordered", "seed") | design_keywords(options)
    split = split_of(options)
    table = screen(open_data(options), options.label, split=split, **roles, **reading_options(options))

    def summary() -> list[Section]:
        rest = table.height - options.top
        more = f"Not shown: {counted(rest, 'weaker column')}. See more with --top, or all with --output FILE."
        printed = table.head(options.top).select(_PRINTED)
        if "information_value" in table.columns and table["information_value"].count():
            information = table["information_value"].head(options.top).round(3).alias("iv")
            printed.insert_column(printed.columns.index("problem"), information)
        blocks: list[Grid | str | None] = [
            grid_of(printed, elastic="problem"),
            "The baseline is the misclassification of always answering the commonest label.",
            "The information value (iv) is that of the column's bins." if "iv" in printed.columns else None,
            more if rest > 0 else None,
        ]
        return [Section(f"Each column alone against {options.label}, best first, on the fitted rows", blocks)]

    return answer(options, summary, lambda: {"screen": table}, {"screen": table} if options.output else None)
