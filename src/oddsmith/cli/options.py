"""The groups of options that several commands share. Like the parser, this imports nothing heavy."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable, Iterable
from typing import Any

from oddsmith.cli import values
from oddsmith.cli.tables import MODEL_TABLES, SCORE_TABLES

# The arguments that mean the same in several groups or commands.
_COMMON: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "a model file, from fit --save"},
    "data": {
        "metavar": "DATA",
        "help": "a table (CSV, Excel, Parquet, ...), - for standard input, or images",
    },
    "--event": {"metavar": "LABEL", "help": "the label that raises an alarm"},
    "--weights": {"metavar": "COLUMN", "help": "frequencies if they are whole, and else sampling weights"},
    "--ordered": {
        "type": values.words,
        "nargs": "?",
        "const": True,
        "metavar": "LABELS",
        "help": "fit an ordinal model; list the labels, lowest first, unless they are numbers",
    },
    "--seed": {
        "type": values.whole(0),
        "default": 0,
        "metavar": "N",
        "help": "for splits, folds and resamples (0)",
    },
    "--prevalence": {
        "type": values.share,
        "metavar": "SHARE",
        "help": "the share of events where it is used",
    },
    "--save": {"metavar": "FILE", "help": "write the model, as JSON without any rows"},
    "--report": {"metavar": "FILE", "help": "write an HTML report; or a model's paper, as .docx or .xlsx"},
    "--report-rows": {"action": "store_true", "help": "put single rows in it, not only totals"},
}


def add_common(add: Callable[..., object], *names: str) -> None:
    """Declare some of the arguments in `_COMMON`."""
    for name in names:
        add(name, **_COMMON[name])
        if name == "--weights":
            about = "ignore the weight that an SPSS file declares"
            add("--no-weights", dest="weights", action="store_false", default=None, help=about)


def repeatable(
    add: Callable[..., object], name: str, read: Callable[[str], Any], form: str, help: str
) -> None:
    """Declare an option that gathers a list when it is given several times."""
    add(name, type=read, action="append", default=[], metavar=form, help=help)


def add_reading_options(parser: ArgumentParser, *, images: bool = True) -> None:
    """The options of `od.read`, and of `od.images` if the command takes images."""
    add = parser.add_argument_group("reading the table").add_argument
    add("--sheet", type=values.sheet, help="a workbook's sheet: its name, or its number from 1")
    add("--encoding", help="the text's encoding, if not UTF-8, UTF-16 or Windows-1252")
    add("--separator", metavar="CHARACTER", help="one character, or the word tab")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--dates", metavar="ORDER", help="day-first or month-first")
    add("--last-year", type=values.whole(1), metavar="YEAR", help="the latest that a two-digit year can mean")
    add("--header", type=values.whole(1), metavar="LINE", help="the header's line, counted from 1")
    add("--skip", type=values.lines, action="extend", metavar="LINES", help="lines to pass over, as in 2,3")
    add(
        "--na",
        action="append",
        metavar="VALUES",
        help='more values that mean missing: 999,refused or age=999; "" says that suspicious codes are real',
    )
    repeatable(add, "--group", values.group, "NAME=SHAPE", "gather numbered columns, as in pixel=28x28")
    if images:
        add("--labels", metavar="FILE", help="the labels of a file of images")
        add("--keep", metavar="LABELS", help="keep only the images with these labels, as in 5,6")


def add_source_options(parser: ArgumentParser, *, images: bool = True) -> None:
    """For a table that may be too large to hold."""
    add_reading_options(parser, images=images)
    add = parser.add_argument_group("large tables (DATA may be a folder, or a quoted pattern)").add_argument
    add("--stream", action=BooleanOptionalAction, help="read piece by piece; by default the size decides")
    add("--scheduler", metavar="ADDRESS", help="a Dask cluster whose workers can read DATA")


def add_split_options(parser: ArgumentParser) -> None:
    """The options of `od.Split`."""
    add = parser.add_argument_group("holding rows out").add_argument
    add("--split", metavar="SHARES", help="train/validation/test, as in 60/20/20; or a column of those words")
    add("--by", "--subject", metavar="COLUMN", help="keep each subject's rows in one split")
    add("--time", metavar="COLUMN", help="put the past before the future")
    add_common(add, "--seed")


def add_fit_options(parser: ArgumentParser) -> None:
    """DATA, FORMULA and all that `fitting.fit_keywords` reads."""
    add = parser.add_argument
    add_common(add, "data")
    add("target", metavar="FORMULA", help='as in "y ~ age + site"; a column alone means "y ~ ."')
    add = parser.add_argument_group("the model").add_argument
    add_common(add, "--event", "--ordered", "--weights")
    add("--link", default="logit", metavar="NAME", help="logit (the default), probit or cloglog")
    add("--offset", metavar="COLUMN", help="a column that is added to the linear predictor")
    about = "drop incomplete rows (the default), flag their gaps (the default with s() or bins()), or impute"
    add("--missing", choices=("drop", "indicator", "impute"), help=about)
    add("--imputations", type=values.whole(2), metavar="N", help="how many imputed tables to pool (20)")
    add("--iterations", type=values.whole(1), metavar="N", help="of each imputation's chain")
    add("--auxiliary", type=values.words, metavar="COLUMNS", help="further columns that help to impute")
    add(
        "--penalty",
        type=lambda text: text.lower().replace("_", "-"),
        choices=("none", "firth", "ridge", "lasso", "elastic-net"),
        default="none",
        metavar="NAME",
        help="firth, ridge, lasso or elastic-net",
    )
    add("--strength", type=values.number, metavar="NUMBER", help="the penalty's; by default cross-validated")
    add("--mix", type=values.number, metavar="SHARE", help="the lasso's share of an elastic net (0.5)")
    add("--no-standardize", action="store_true", help="penalise the columns in their own units")
    add("--nodes", type=values.whole(1), metavar="N", help="of a mixed model's quadrature; 1 is Laplace")
    add_design_options(parser)
    add_split_options(parser)
    add_source_options(parser)


def add_design_options(parser: ArgumentParser) -> None:
    """The options of `od.Frequency` and `od.Sampling`, and the cluster."""
    add = parser.add_argument_group("rows that aren't independent").add_argument
    add("--cluster", metavar="COLUMN", help="rows with the same value here are dependent")
    about = "don't take a repeated identifier for the cluster"
    add("--no-cluster", dest="cluster", action="store_false", default=None, help=about)
    add("--frequency", metavar="COLUMN", help="weights that count rows")
    add("--sampling", metavar="COLUMN", help="a survey's weights")
    add("--strata", metavar="COLUMN", help="a survey's strata; --cluster names its primary units")
    about = "each stratum's number of units, for the finite correction"
    add("--population", type=values.number_or_text, metavar="COLUMN", help=about)
    add("--domain", metavar="ROWS", help='the rows to analyse, as in "age >= 18"')
    add("--lonely", metavar="RULE", help="for a stratum with one unit: adjust, average or certainty")
    add("--replicates", metavar="COLUMNS", help="replicate weights: a list, or the start of their names")
    add("--method", metavar="NAME", help="theirs: BRR, Fay, JK1, JK2, JKn, bootstrap or SDR")
    add("--rho", type=values.number, metavar="NUMBER", help="Fay's coefficient")
    add("--scale", type=values.number, metavar="NUMBER", help="multiplies the replicates' sum of squares")
    add("--replicate-scales", type=values.numbers, metavar="NUMBERS", help="multiply each one's square")
    add("--mse", action="store_true", default=None, help="take the squares about the whole sample's estimate")


def add_rule_options(parser: ArgumentParser, *, required: bool = False) -> None:
    """The options of `decide`."""
    add = parser.add_argument_group("choosing a threshold").add_argument
    add(
        "--rule",
        required=required,
        help='a number, "min fn", "min fp", "max f1" (or youden, mcc, accuracy, balanced_accuracy), '
        '"recall >= 0.9", "fpr <= 0.01", "precision >= 0.8", "alarms <= 100" or "cost fn=10 fp=1"; '
        'with more than two labels, "cost high->low=10" or a table of costs',
    )
    add(
        "--confidence", type=values.share, metavar="SHARE", help="make the limit hold on new data, as in 0.95"
    )
    add("--among", type=values.thresholds, metavar="THRESHOLDS", help="choose among these, as in 0.3,0.5,0.7")
    add_common(add, "--prevalence")


def add_model_tables(parser: ArgumentParser) -> None:
    """--show, for a model's tables. Only `analyse` has options to change the defaults that are set here."""
    parser.set_defaults(interval=None, errors=None, level=0.95, bins=10)
    add = _add_show(parser, MODEL_TABLES)
    about = "the step of an odds ratio, as in Income=100, Age=30:40 or Age=range"
    repeatable(add, "--step", values.step, "COLUMN=SIZE", about)
    add = add_study_options(parser)
    add(
        "--characteristics-by", metavar="COLUMN", help="a predictor to group them by, in place of the outcome"
    )


def add_study_options(parser: ArgumentParser) -> Callable[..., object]:
    """Start the group of options about a paper's tables, and return the call that adds to it."""
    add = parser.add_argument_group("a paper's tables").add_argument
    repeatable(add, "--variable-label", values.named_text, "COLUMN=TEXT", 'as in "age=Age, years"')
    about = "the numbers to describe by their medians; by default, the skewed ones"
    add("--medians", type=values.words, metavar="COLUMNS", help=about)
    return add


def add_score_tables(parser: ArgumentParser) -> None:
    """--show, for the tables of a set of scores."""
    add = _add_show(parser, SCORE_TABLES)
    add("--costs", metavar="CELLS", help='for the table of costs, as in "fn=10 fp=1"')
    add("--bins", type=values.whole(1), default=10, metavar="N", help="for lift and calibration (10)")
    add("--points", type=values.whole(16), metavar="N", help="thin a sweep or curve to about N rows")


def _add_show(parser: ArgumentParser, tables: Iterable[str]) -> Callable[..., object]:
    """Start the group of options about full tables, and return the call that adds to it."""
    names = [name.replace("_", "-") for name in tables]
    add = parser.add_argument_group("full tables").add_argument
    add(
        "--show",
        type=values.some_of(names),
        action="extend",
        default=[],
        metavar="TABLES",
        help=f"any of {', '.join(names)}, with commas between",
    )
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="write the one table shown to .csv, .tsv, .xlsx, .parquet or .jsonl",
    )
    return add


def add_count_options(parser: ArgumentParser) -> None:
    """Where to count the decisions, and for which groups."""
    add = parser.add_argument_group("counting").add_argument
    add("--at", type=values.thresholds, action="extend", metavar="THRESHOLDS", help="count at these: 0.3,0.5")
    add("--per", metavar="COLUMN", help="also count for each group: each value of this column")
