"""`oddsmith fit`."""

from argparse import Namespace

from oddsmith.api.fit import fit
from oddsmith.base.errors import OddsmithError, RuleError
from oddsmith.base.words import option
from oddsmith.cli.files import check_outputs, open_data
from oddsmith.cli.fitting import fit_keywords
from oddsmith.cli.models import model_answer
from oddsmith.cli.results import Result
from oddsmith.cli.rules import check_rule, rule_keywords
from oddsmith.model.fitted import FittedModel
from oddsmith.sampling.splits import Split


def run(options: Namespace) -> Result:
    check_outputs(options)
    check_rule(options)
    keywords = fit_keywords(options)
    split = keywords["split"]
    if options.confidence is not None and not (split.shares[1] if isinstance(split, Split) else split):
        raise RuleError(
            "A confidence needs validation rows that the fit never sees. Set some aside: --split 60/20/20"
        )
    return model_answer(_finished(fit(open_data(options), options.target, **keywords), options), options)


def _finished(model: FittedModel, options: Namespace) -> FittedModel:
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
