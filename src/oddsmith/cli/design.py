"""From the options about weights, clusters and surveys to the arguments that declare them."""

from argparse import Namespace
from typing import Any

from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.cli.files import given
from oddsmith.cli.values import words
from oddsmith.sampling.declarations import Frequency, Sampling

_SURVEY_OPTIONS = (
    "strata",
    "population",
    "domain",
    "lonely",
    "replicates",
    "method",
    "rho",
    "scale",
    "replicate_scales",
    "mse",
)


def design_keywords(options: Namespace) -> dict[str, Any]:
    """`weights`, and `cluster` unless it is part of a survey. Any of a survey's options declares one."""
    named = given(options, "weights", "frequency", "sampling")
    if len(named) > 1:
        first, second, *_ = (option(name, value) for name, value in named.items())
        raise DataError(f"{first} and {second} both say what the weights are. Leave one out.")
    survey = given(options, *_SURVEY_OPTIONS)
    if options.frequency is not None:
        for name, value in survey.items():
            raise DataError(
                f"{option(name, value)} is for a survey, whose weights aren't frequencies. "
                f"Give {option('sampling', options.frequency)}, or leave it out."
            )
        return {"weights": Frequency(options.frequency), **given(options, "cluster")}
    if not survey and options.sampling is None:
        return {"weights": options.weights, **given(options, "cluster")}
    if "," in survey.get("replicates", ""):
        survey["replicates"] = words(survey["replicates"])
    return {
        "weights": Sampling(options.sampling or options.weights or None, cluster=options.cluster, **survey)
    }
