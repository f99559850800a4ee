"""The commands and their arguments. Each runs in its module of `commands/`, imported only then."""

from argparse import ArgumentParser
from collections.abc import Callable

from msgspec import Struct

from oddsmith.cli import options, values

Arguments = Callable[[ArgumentParser], None]


class Command(Struct, frozen=True):
    """What the help says of a command, and the function that declares its arguments."""

    purpose: str
    usage: str
    example: str
    add_arguments: Arguments


COMMANDS: dict[str, Command] = {}


def command(name: str, purpose: str, usage: str, example: str) -> Callable[[Arguments], Arguments]:
    """Enter a command in `COMMANDS`, with the decorated function to declare its arguments."""

    def register(add_arguments: Arguments) -> Arguments:
        COMMANDS[name] = Command(purpose, usage, example, add_arguments)
        return add_arguments

    return register


@command("app", "Open a table in your browser, and point and click", "[FILE]", "credit.csv")
def _app(parser: ArgumentParser) -> None:
    add = parser.add_argument
    about = "a table, or images and their labels; and any saved analysis of them"
    add("files", nargs="*", metavar="FILE", help=about)
    add("--port", type=values.whole(0), default=0, metavar="N", help="by default, any that is free")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")


@command(
    "fit",
    "Fit a model to a table, and choose its threshold",
    "DATA FORMULA",
    'credit.csv "Status ~ ." --event bad --missing indicator --split 60/20/20 \\\n'
    '      --rule "recall >= 0.9" --confidence 0.95 --save credit.json --report credit.html',
)
def _fit(parser: ArgumentParser) -> None:
    options.add_fit_options(parser)
    options.add_rule_options(parser)
    options.add_model_tables(parser)
    add = parser.add_argument
    options.add_common(add, "--save", "--report", "--report-rows")
    add("--interval", choices=("wald", "profile"), help="show the coefficients, with such intervals")
    add(
        "--recalibrate",
        choices=("logistic", "isotonic"),
        nargs="?",
        const="logistic",
        help="correct the probabilities by cross-validation; thresholds are then on that scale",
    )
    add(
        "--points",
        type=values.point_scale,
        nargs="?",
        const=(600, 50, 20),
        metavar="BASE,ODDS,DOUBLE",
        help="round a model of bins() to a card of whole points (600,50,20)",
    )


@command(
    "analyse",
    "Test a model's terms and fit, and look into its rows",
    "DATA FORMULA",
    'credit.csv "Status ~ Seniority + Income + Records" --event bad \\\n'
    "      --interval profile --show coefficients,hosmer-lemeshow --inverse 0.5 --variable Income",
)
def _analyse(parser: ArgumentParser) -> None:
    options.add_fit_options(parser)
    options.add_model_tables(parser)
    add = parser.add_argument_group("intervals").add_argument
    add("--interval", choices=("wald", "profile"), help="for coefficients and odds ratios")
    add("--errors", metavar="KIND", help="sandwich standard errors: HC0 (or robust), HC1, HC3 or CR2")
    add("--level", type=values.share, metavar="SHARE", help="of the intervals (0.95)")
    add = parser.add_argument_group("effects").add_argument
    add(
        "--risks",
        type=values.exposure,
        action="append",
        metavar="COLUMN[=A,B]",
        help="adjusted risks at its values",
    )
    add(
        "--contrast",
        type=values.change,
        action="append",
        metavar="COLUMN=FROM:TO",
        help="one odds ratio for all such changes together",
    )
    add = parser.add_argument_group("other models").add_argument
    add(
        "--validate",
        type=int,
        nargs="?",
        const=200,
        metavar="RESAMPLES",
        help="correct AUC and calibration for optimism, by refitting to resamples (200)",
    )
    add("--against", metavar="FORMULA", help="test against a smaller or larger model")
    add("--stepwise", choices=("aicc", "bic"), nargs="?", const="aicc", help="choose terms by this (aicc)")
    add("--direction", choices=("both", "backward", "forward"), help="of the steps (both)")
    add("--start", choices=("full", "empty"), help="the first model, when steps go both ways (full)")
    options.add_common(parser.add_argument, "--save", "--report", "--report-rows")
    add = parser.add_argument_group("predictions").add_argument
    add("--predict", metavar="FILE", help="score these rows, with intervals")
    add("--row", type=values.whole(0), action="append", metavar="N", help="each term's part in this row")
    add("--inverse", type=values.thresholds, metavar="SHARES", help="find what gives these probabilities")
    add("--variable", metavar="COLUMN", help="the number that --inverse solves for")
    options.repeatable(add, "--at", values.setting, "COLUMN=VALUE", "where --inverse holds another variable")
    add("--bins", type=values.whole(3), metavar="N", help="Hosmer-Lemeshow's groups (10)")


@command(
    "threshold",
    "Judge any model's scores, and choose a threshold",
    "DATA --label COLUMN (--logit | --probability | --score) COLUMN",
    'scores.csv --label y --logit z --at 0.3,0.5,0.7 --rule "min fn"',
)
def _threshold(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a table of labels and scores, or - for standard input")
    columns = parser.add_argument_group("the columns")
    columns.add_argument("--label", required=True, metavar="COLUMN", help="the true labels")
    scale = columns.add_mutually_exclusive_group(required=True)
    scale.add_argument("--logit", metavar="COLUMN", help="scores that are log odds")
    scale.add_argument("--probability", metavar="COLUMN", help="scores from 0 to 1")
    scale.add_argument("--score", metavar="COLUMN", help="scores on any scale, or an ordered rating")
    columns.add_argument(
        "--direction",
        choices=("higher", "lower"),
        default="higher",
        help="whether events score higher or lower; with lower, an alarm is score <= threshold",
    )
    add = columns.add_argument
    options.add_common(add, "--event", "--weights")
    add("--by", "--subject", metavar="COLUMN", help="each row's subject, if they repeat (for groups, --per)")
    add("--time", metavar="COLUMN", help="the rows' order in time")
    add("--compare", metavar="COLUMN", help="test against a second model's scores, of the same kind")
    options.add_design_options(parser)
    options.add_count_options(parser)
    options.add_rule_options(parser)
    options.add_score_tables(parser)
    options.add_source_options(parser, images=False)
    options.add_common(parser.add_argument, "--report", "--report-rows", "--seed")


@command(
    "decide",
    "Give a saved model another threshold",
    "MODEL --rule RULE",
    "credit.json --rule 0.31 --save lenient.json",
)
def _decide(parser: ArgumentParser) -> None:
    options.add_common(parser.add_argument, "model", "--save")
    parser.add_argument("--data", metavar="FILE", help="labelled rows to choose on; a number needs none")
    options.add_rule_options(parser, required=True)
    options.add_source_options(parser)


@command(
    "predict", "Score new rows with a saved model", "MODEL DATA", "credit.json new.csv --output scored.csv"
)
def _predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_common(add, "model", "data")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help=".csv, .tsv, .xlsx, .parquet, .arrow or .jsonl; by default, CSV is printed",
    )
    add(
        "--interval",
        nargs="?",
        const=True,
        default=False,
        type=values.share,
        metavar="LEVEL",
        help="add each probability's lower and upper limits (0.95)",
    )
    add(
        "--reasons",
        type=values.whole(0),
        metavar="N",
        help="add the N columns that most raise each row's risk",
    )
    add(
        "--top",
        type=values.count_or_share,
        metavar="N",
        help="flag the N highest rows, or a share such as 5%%",
    )
    options.add_source_options(parser)


@command(
    "evaluate", "Judge a saved model on labelled rows", "MODEL DATA", "credit.json labelled.csv --per Job"
)
def _evaluate(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_common(add, "model", "data")
    add("--label", metavar="COLUMN", help="the true labels, if not named as in the fit")
    add("--event", metavar="LABEL", help="of many labels, the one that --at, --per and --show are for")
    options.add_common(add, "--prevalence", "--report", "--report-rows")
    options.add_count_options(parser)
    options.add_score_tables(parser)
    options.add_source_options(parser)


@command(
    "monitor",
    "Check new rows for drift, and a guarantee against their labels",
    "MODEL DATA",
    "credit.json march.csv --time date --report march.html",
)
def _monitor(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_common(add, "model", "data")
    add("--label", metavar="COLUMN", help="the true labels, if not named as in the fit; some may be blank")
    add("--time", metavar="COLUMN", help="dates or numbers, to give the results by period")
    add("--report", metavar="FILE", help="write an HTML report")
    options.add_source_options(parser)


@command("show", "Print a saved model's summary", "MODEL", "credit.json --show coefficients")
def _show(parser: ArgumentParser) -> None:
    options.add_common(parser.add_argument, "model", "--report", "--report-rows")
    options.add_model_tables(parser)


@command("describe", "Show how each column of a table is understood", "DATA", "credit.csv")
def _describe(parser: ArgumentParser) -> None:
    options.add_common(parser.add_argument, "data")
    options.add_reading_options(parser)


@command(
    "characteristics",
    "Describe each column in each group: Table 1",
    "DATA [BY]",
    "credit.csv Status --report table1.docx",
)
def _characteristics(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_common(add, "data")
    add("by", nargs="?", metavar="BY", help='the column of groups, or a formula such as "arm ~ age + sex"')
    options.add_common(add, "--weights")
    add("--report", metavar="FILE", help="lay the table out for Word (.docx) or Excel (.xlsx)")
    add("-o", "--output", metavar="FILE", help="write its figures to .csv, .tsv, .xlsx, .parquet or .jsonl")
    options.add_study_options(parser)
    options.add_design_options(parser)
    options.add_reading_options(parser, images=False)


@command(
    "screen",
    "Fit each column alone, and rank them",
    "DATA LABEL",
    "images.gz label --labels labels.gz --keep 5,6",
)
def _screen(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_common(add, "data")
    add("label", metavar="LABEL", help="the column of labels")
    options.add_common(add, "--event", "--ordered", "--weights")
    add("--top", type=values.whole(1), default=20, metavar="N", help="how many columns to print (20)")
    add(
        "-o",
        "--output",
        metavar="FILE",
        help="write the whole table to .csv, .tsv, .xlsx, .parquet or .jsonl",
    )
    options.add_design_options(parser)
    options.add_split_options(parser)
    options.add_reading_options(parser)


@command(
    "export",
    "Write a saved model as SQL, Python, JavaScript or ONNX",
    "MODEL --to FORM",
    "credit.json --to sql --dialect sqlite --table data",
)
def _export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_common(add, "model")
    add("--to", required=True, type=str.lower, metavar="FORM", help="sql, python, javascript or onnx")
    add(
        "--reasons",
        type=values.whole(0),
        metavar="N",
        help="add the N columns that most raise each row's risk",
    )
    add("--dialect", help="of the SQL: sqlite, duckdb, postgresql, spark, bigquery or snowflake")
    add("--table", metavar="NAME", help="the table that the SELECT reads")
    add("--columns", nargs="+", metavar="NAME", help="the table's columns that it keeps; by default, all")
    add("-o", "--output", metavar="FILE", help="the file to write; by default, text is printed")


@command(
    "worksheet",
    "Write a worksheet that teaches thresholds",
    "",
    "--output worksheet.html --seed 7 --key key.html",
)
def _worksheet(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", default="worksheet.html", metavar="FILE", help="the page to write (worksheet.html)")
    add("--logits", type=values.numbers, metavar="NUMBERS", help="your own logits, as in -2,-0.5,0,0.5,2")
    add("--labels", dest="answers", type=values.numbers, metavar="LABELS", help="theirs, as in 0,0,1,1,1")
    add("--thresholds", "--at", type=values.numbers, metavar="NUMBERS", help="as in 0.3,0.5,0.7")
    add("--seed", type=values.whole(0), metavar="N", help="make up another exercise")
    add("--key", metavar="FILE", help="also write the answer key")
