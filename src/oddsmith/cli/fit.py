"""`oddsmith fit`."""

from argparse import Namespace
from typing import Any

from oddsmith.base.errors import DataError, OddsmithError, RuleError
from oddsmith.base.words import option
from oddsmith.cli.files import check_outputs, open_data, source_options
from oddsmith.cli.models import model_answer
from oddsmith.cli.results import Result
from oddsmith.cli.rules import check_rule, rule_keywords
from oddsmith.data.splits import Split
from oddsmith.model.fitting import fit
from oddsmith.model.model import Model
from oddsmith.solve.penalties import ElasticNet, Lasso, Ridge


def run(options: Namespace) -> Result:
    check_outputs(options)
    check_rule(options)
    if options.confidence is not None and not _may_have_validation(split_of(options)):
        raise RuleError(
            "A confidence needs validation rows that the fit never sees. Set some aside: --split 60/20/20"
        )
    return model_answer(_finished(fit_model(options), options), options)


def fit_model(options: Namespace) -> Model:
    """The fit that the options of `add_fit_options` ask for."""
    keywords = fit_keywords(options)
    return fit(open_data(options), options.target, **keywords)


def fit_keywords(options: Namespace) -> dict[str, Any]:
    return {
        "event": options.event,
        "ordered": options.ordered,
        "weights": options.weights,
        "offset": options.offset,
        "missing": options.missing,
        "split": split_of(options),
        "penalty": _penalty(options),
        "seed": options.seed,
        **source_options(options),
    }


def split_of(options: Namespace) -> Split | str | None:
    """Subjects and time matter without a split too: folds and resamples follow them."""
    given: str | None = options.split
    if given is not None and not set(given) <= set("0123456789./,% -"):
        if options.by or options.time:
            raise DataError(
                f"The column {given} gives each row's part, so --by and --time can't divide the rows. "
                "Leave them out, or give shares: --split 60/20/20"
            )
        return given
    if given is None and not (options.by or options.time):
        return None
    return Split((1, 0) if given is None else given, by=options.by, time=options.time)  # type: ignore[arg-type]


def _may_have_validation(split: Split | str | None) -> bool:
    return split.shares[1] > 0 if isinstance(split, Split) else split is not None


def _penalty(options: Namespace) -> str | ElasticNet | None:
    name, strength, standardize = options.penalty, options.strength, not options.no_standardize
    if options.mix is not None and name != "elastic-net":
        raise DataError(
            f"{option('mix', options.mix)} goes with --penalty elastic-net. Add that, or leave it out."
        )
    if name in ("none", "firth"):
        if strength is not None or not standardize:
            given = "--no-standardize" if strength is None else option("strength", strength)
            raise DataError(
                f"{given} goes with --penalty ridge, lasso or elastic-net. Add one, or leave it out."
            )
        return None if name == "none" else "firth"
    if name == "elastic-net":
        return ElasticNet(strength, ElasticNet.mix if options.mix is None else options.mix, standardize)
    return (Ridge if name == "ridge" else Lasso)(strength, standardize)


def _finished(model: Model, options: Namespace) -> Model:
    if options.recalibrate:
        model = model.recalibrate(options.recalibrate)
    if options.rule is None:
        return model
    try:
        return model.decide(options.rule, **rule_keywords(options))
    except OddsmithError as error:
        raise RuleError(
            f"The model was fitted, but {option('rule', options.rule)} gave no threshold, so nothing was "
            f"written.\n{error}\nTo try rules without fitting again, --save the model without a rule and run "
            "oddsmith decide."
        ) from error
