"""`oddsmith fit`."""

from argparse import Namespace

from oddsmith.api.fit import fit
from oddsmith.api.model import Model
from oddsmith.base.errors import OddsmithError, RuleError
from oddsmith.base.words import option
from oddsmith.cli.files import check_outputs, open_data
from oddsmith.cli.fitting import fit_keywords
from oddsmith.cli.models import model_answer
from oddsmith.cli.results import Result
from oddsmith.cli.rules import check_rule, rule_keywords
from oddsmith.sampling.splits import Split


def run(options: Namespace) -> Result:
    """Fit a model; recalibrate it, round it and choose its threshold if asked to; and give its summary."""
    check_outputs(options)
    check_rule(options)
    keywords = fit_keywords(options)
    if options.confidence is not None and not _may_have_validation_rows(keywords["split"]):
        raise RuleError(
            "A confidence needs validation rows that the fit never sees. Set some aside: --split 60/20/20"
        )
    model = fit(open_data(options), options.target, **keywords)
    if options.recalibrate:
        model = model.recalibrate(options.recalibrate)
    if options.points:
        model = model.to_points(*options.points)
    if options.rule is not None:
        model = _decided(model, options)
    return model_answer(model, options)


def _may_have_validation_rows(split: Split | str | None) -> bool:
    """A column of splits may, and shares say so before any row is read."""
    if isinstance(split, Split):
        return split.shares[1] > 0
    return split is not None


def _decided(model: Model, options: Namespace) -> Model:
    try:
        return model.decide(options.rule, **rule_keywords(options))
    except OddsmithError as error:
        raise RuleError(
            f"The model was fitted, but {option('rule', options.rule)} gave no threshold, so nothing was "
            f"written.\n{error}\nTo try rules without fitting again, --save the model without a rule and run "
            "oddsmith decide."
        ) from error
