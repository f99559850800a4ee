"""From an analysis to the calls that give its model.

Each `Argument` holds a value beside its spellings in Python and in a shell. The app fits with the values and
shows the spellings, so the three can't disagree.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from oddsmith.app.analysis import Analysis, Candidate, ReadingChoices, Rows
from oddsmith.base.errors import RuleError
from oddsmith.decision.rules.cost_matrix import names_a_table
from oddsmith.sampling.declarations import Frequency, Sampling
from oddsmith.sampling.splits import Split


class Argument(Struct, frozen=True):
    """A keyword of a call. `flags` is None where the command line has no way to say it."""

    name: str
    value: Any
    python: str
    flags: Sequence[str] | None


class Recipe(Struct, frozen=True):
    """The arguments of `fit`, and then of `to_points` and `decide` if those are called."""

    formula: str
    fitting: Sequence[Argument]
    points: bool
    deciding: Sequence[Argument]


def recipe_of(analysis: Analysis, model: Candidate, formula: str) -> Recipe:
    """The recipe for one of an analysis's models, which has this formula."""
    fitting = plain(link=model.link, missing=model.missing, penalty=model.penalty)
    deciding = []
    if model.rule is not None:
        if names_a_table(model.rule):
            raise RuleError(f"The rule {model.rule!r:.60} names a file. Type the costs themselves.")
        deciding = plain(rule=model.rule, confidence=model.confidence, prevalence=model.prevalence)
    return Recipe(formula, [*row_arguments(analysis), *fitting], model.points, deciding)


def keywords(arguments: Iterable[Argument]) -> dict[str, Any]:
    """The values, for the call itself."""
    return {each.name: each.value for each in arguments}


def literal(value: Any) -> str:
    """A plain value as Python source."""
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, str) and value.isprintable() and '"' not in value:
        return json.dumps(value, ensure_ascii=False)
    return repr(value)


def plain(**given: Any) -> list[Argument]:
    """Arguments whose flags have their own names. Those that are None are left out."""
    return [
        Argument(name, value, literal(value), _flags(name, value))
        for name, value in given.items()
        if value is not None
    ]


def _flags(name: str, value: Any) -> list[str] | None:
    flag = name.replace("_", "-")
    if value is False:
        return [f"--no-{flag}"]
    text = _listing(value) if isinstance(value, list) else str(value)
    if text is None:
        return None
    return [f"--{flag}={text}"] if text.startswith("-") else [f"--{flag}", text]


def _listing(values: Sequence[Any]) -> str | None:
    """A list as the command line takes it, unless an item holds the comma that would divide it."""
    texts = list(map(str, values))
    return None if any("," in text for text in texts) else ",".join(texts)


def all_flags(arguments: Iterable[Argument]) -> list[str] | None:
    """The flags of several arguments, or None if any has none."""
    flags: list[str] = []
    for argument in arguments:
        if argument.flags is None:
            return None
        flags += argument.flags
    return flags


def reading_arguments(reading: ReadingChoices) -> list[Argument]:
    """The options of `read` that are set."""
    arguments = plain(**{**asdict(reading), "na": None})
    if reading.na:
        lists = {column: _listing(codes) for column, codes in reading.na.items()}
        flags = None
        if all(text is not None and "=" not in text for text in lists.values()):
            flags = all_flags(plain(na=f"{column}={text}")[0] for column, text in lists.items())
        arguments.append(Argument("na", reading.na, literal(reading.na), flags))
    return arguments


def row_arguments(analysis: Analysis) -> list[Argument]:
    """Those that `fit` shares with `screen`."""
    rows = analysis.rows
    outcome = plain(event=analysis.event, ordered=analysis.order)
    return [*outcome, *_design(rows), *_split(rows), *plain(seed=rows.seed or None)]


def _design(rows: Rows) -> list[Argument]:
    cluster = plain(cluster=rows.cluster)
    if rows.weights is None:
        return cluster
    if rows.weighting == "frequency":
        return [_built("weights", Frequency, rows.weights, plain(frequency=rows.weights)), *cluster]
    survey = plain(strata=rows.strata, cluster=rows.cluster or None)
    return [_built("weights", Sampling, rows.weights, plain(sampling=rows.weights), survey)]


def _split(rows: Rows) -> list[Argument]:
    if rows.split is None:
        return []
    if isinstance(rows.split, str):
        return plain(split=rows.split)
    shares = tuple(rows.split)
    flags = plain(split="/".join(map(str, shares)))
    if kept_apart := plain(by=rows.subject, time=rows.time):
        return [_built("split", Split, shares, flags, kept_apart)]
    return [Argument("split", shares, repr(shares), all_flags(flags))]


def _built(
    name: str, kind: type, first: Any, first_flags: Sequence[Argument], named: Sequence[Argument] = ()
) -> Argument:
    """An argument that is an object, such as `od.Split((60, 40), by="patient")`."""
    spelt = ", ".join([literal(first), *(f"{each.name}={each.python}" for each in named)])
    flags = all_flags([*first_flags, *named])
    return Argument(name, kind(first, **keywords(named)), f"od.{kind.__name__}({spelt})", flags)
