"""Answers an unknown keyword with the nearest one that exists.

Calls that take a table gather its reading options in `**reading`, so Python itself can't refuse a slip.
"""

import inspect
from collections.abc import Callable, Collection
from functools import cache, wraps
from typing import ParamSpec, TypeVar, get_args

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# What R, pandas, statsmodels and scikit-learn call the same things.
_ELSEWHERE = {
    "weights": ("sample_weight", "freq_weights", "w"),
    "target": ("formula", "y", "outcome", "response"),
    "event": ("pos_label", "positive"),
    "seed": ("random_state",),
    "split": ("test_size", "validation"),
    "penalty": ("C", "alpha", "l1_ratio", "method", "strength"),
    "missing": ("na_action", "dropna"),
    "na": ("na_values", "na_strings", "null_values"),
    "separator": ("sep", "delimiter"),
    "skip": ("skiprows", "skip_rows"),
    "sheet": ("sheet_name",),
}


def checks_keywords(call: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a function whose last parameter is `**options: Unpack[SomeTypedDict]`."""

    @wraps(call)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        for name in keywords:
            if name not in _keywords(call):
                raise DataError(
                    f"{call.__name__} has no argument {name:.60}. {_advice(name, _keywords(call))}"
                )
        return call(*arguments, **keywords)

    return checked


@cache
def _keywords(call: Callable[..., object]) -> tuple[str, ...]:
    *named, rest = inspect.signature(call).parameters.values()
    options = get_args(rest.annotation)[0].__annotations__
    return (*(each.name for each in named if each.name != "self"), *options)


def _advice(name: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    if name in ("family", "multi_class") and "ordered" in known:
        return (
            "The labels choose the model: binary for two, multinomial for more, and ordinal if you give "
            "ordered. Leave it out."
        )
    nearest = [ours for ours in known if name in _ELSEWHERE.get(ours, ())]
    nearest = nearest or get_close_matches(name.lower(), known, 1, cutoff=0.7)
    if nearest:
        return f"The nearest is {nearest[0]}."
    return f"Its arguments are {listed(list(known), most=30)}."
