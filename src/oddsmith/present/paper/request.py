"""Whether a report is a paper or a web page. This imports neither."""

from oddsmith.base.errors import DataError
from oddsmith.base.output import DOCUMENT, PathLike, report_kind
from oddsmith.base.words import spelt
from oddsmith.model.study.options import PaperOptions


def wants_paper(path: PathLike, rows: bool, options: PaperOptions) -> bool:
    """By the file's name. Options that belong to the other kind of report are refused."""
    is_paper = report_kind(path) is DOCUMENT
    if is_paper and rows:
        raise DataError(
            f"A report for Word or Excel holds no single rows. Leave out {spelt('rows', '--report-rows')}, "
            "or end the name in .html."
        )
    given = [name for name, value in options.items() if value is not None]
    if given and not is_paper:
        raise DataError(
            f"{given[0]} is for a report in Word or Excel. End the name in .docx or .xlsx, or leave it out."
        )
    return is_paper
