"""`oddsmith screen`."""

from argparse import Namespace

import oddsmith
from oddsmith.base.words import counted
from oddsmith.cli.files import check_outputs, open_data, reading_options
from oddsmith.cli.fit import split_of
from oddsmith.cli.results import Result
from oddsmith.cli.tables import answer
from oddsmith.present.numerals import grid_of
from oddsmith.present.sections import Section


def run(options: Namespace) -> Result:
    check_outputs(options)
    split = split_of(options)
    table = oddsmith.screen(open_data(options), options.label, event=options.event, split=split)

    def summary() -> list[Section]:
        rest = table.height - options.top
        more = f"Not shown: {counted(rest, 'weaker column')}. See more with --top, or all with --output FILE."
        blocks = [grid_of(table.head(options.top)), more if rest > 0 else None]
        return [Section(f"Each column alone against {options.label}, best first, on the fitted rows", blocks)]

    return answer(options, summary, lambda: {"screen": table}, {"screen": table} if options.output else None)
