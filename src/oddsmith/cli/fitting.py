"""From the options that describe a fit to the arguments of `fit`."""

from argparse import Namespace
from typing import Any

from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.cli.design import design_keywords
from oddsmith.cli.files import given, source_options
from oddsmith.sampling.impute import Impute
from oddsmith.sampling.splits import Split
from oddsmith.solve.penalised.penalties import ElasticNet, Lasso, Ridge

_PASSED_AS_THEY_ARE = ("event", "ordered", "link", "nodes", "offset", "seed")


def fit_keywords(options: Namespace) -> dict[str, Any]:
    """The keywords of `od.fit`. Options that contradict each other are refused here, before any reading."""
    keywords = {name: getattr(options, name) for name in _PASSED_AS_THEY_ARE}
    keywords |= design_keywords(options)
    keywords["missing"] = _missing(options)
    return {**keywords, "split": split_of(options), "penalty": _penalty(options), **source_options(options)}


def split_of(options: Namespace) -> Split | str | None:
    """Subjects and time matter without a split too: folds and resamples follow them."""
    split: str | None = options.split
    if split is not None and not set(split) <= set("0123456789./,% -"):
        if options.by or options.time:
            raise DataError(
                f"The column {split} gives each row's part, so --by and --time can't divide the rows. "
                "Leave them out, or give shares: --split 60/20/20"
            )
        return split
    if split is None and not (options.by or options.time):
        return None
    return Split((1, 0) if split is None else split, by=options.by, time=options.time)  # type: ignore[arg-type]


def _missing(options: Namespace) -> str | Impute | None:
    """Any of the options of an imputation asks for one."""
    missing: str | None = options.missing
    settings = given(options, "imputations", "iterations", "auxiliary")
    if not settings:
        return missing
    if missing not in (None, "impute"):
        raise DataError(f"--{next(iter(settings))} goes with --missing impute. Use that, or leave it out.")
    return Impute(**settings)


def _penalty(options: Namespace) -> str | ElasticNet | None:
    name = options.penalty
    strength = options.strength
    standardize = not options.no_standardize
    if options.mix is not None and name != "elastic-net":
        raise DataError(
            f"{option('mix', options.mix)} goes with --penalty elastic-net. Add that, or leave it out."
        )
    if name in ("none", "firth"):
        if strength is not None or not standardize:
            named = "--no-standardize" if strength is None else option("strength", strength)
            raise DataError(
                f"{named} goes with --penalty ridge, lasso or elastic-net. Add one, or leave it out."
            )
        return None if name == "none" else "firth"
    if name == "elastic-net":
        mix = ElasticNet.mix if options.mix is None else options.mix
        return ElasticNet(strength, mix, standardize)
    if name == "ridge":
        return Ridge(strength, standardize)
    return Lasso(strength, standardize)
