"""Notes, and sentences for figures that would mislead by themselves. A sentence is "" if none is needed."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from oddsmith.base.words import amount, counted, listed, spelt
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Limit, read_rule
from oddsmith.decision.sentences import stated
from oddsmith.estimators.abilities import Ability
from oddsmith.model import statistics
from oddsmith.model.fitted import FittedModel
from oddsmith.notes.note import Note
from oddsmith.present.changes import Changes
from oddsmith.present.numerals import chi_square_test, shortened
from oddsmith.present.sections import Fact, FactList, Section
from oddsmith.present.term_tests import DENOMINATOR
from oddsmith.present.wording import RATES, sentences
from oddsmith.sampling.notes import DefaultClusterNote

# The kinds of note that can put a model's whole answer in doubt, the gravest first.
_WARNING_TITLES = {"leak": "Likely leak", "separation": "Separation"}
_INFLATED = 30
# The score test of equal slopes rejects too readily, so only a p-value under this is told.
_CLEAR_FAILURE = 0.001


def urgent_notes(model: FittedModel) -> list[Note]:
    """The notes to read before the answer: a likely leak, and separation that changed the method.

    Separation that costs only some levels leaves a fit by maximum likelihood, and is an ordinary note.
    """
    kinds = ["leak"] if model.abilities.maximises_likelihood else list(_WARNING_TITLES)
    return [note for kind in kinds for note in model.notes if note.kind == kind]


def ordinary_notes(model: FittedModel) -> list[Note]:
    """The other notes, but for the penalty's, which is told as the method."""
    urgent = urgent_notes(model)
    return [note for note in untold_notes(model) if note not in urgent and note.kind != "penalty"]


def untold_notes(model: FittedModel) -> list[Note]:
    """The model's notes, but for that on a detected cluster, which is told with the design."""
    return [note for note in model.notes if not isinstance(note, DefaultClusterNote)]


def warning_section(note: Note) -> Section:
    """An urgent note under a title of its own, which its first words then needn't repeat."""
    title = _WARNING_TITLES[note.kind]
    text = note.message.removeprefix(f"{title}: ")
    if not text.startswith(note.columns):  # A column's name keeps its own letter case.
        text = text[:1].upper() + text[1:]
    return Section(title, [text])


def notes_section(notes: Iterable[Note]) -> list[Section]:
    """A section that lists the notes, or none if there are none."""
    facts = [Fact("", note.message) for note in notes]
    return [Section("Notes", [FactList(facts)])] if facts else []


def hidden_terms(model: FittedModel) -> str:
    """Each term is tested given the others, so near copies rank last however much they matter."""
    if not model.abilities.has(Ability.VARIANCE_INFLATION) or len(model.equations.encoding.effects) < 2:
        return ""
    names = statistics.variance_inflation(model).filter(pl.col("std_error_factor") > _INFLATED)["term"]
    if names.is_empty():
        return ""
    return (
        f"Other terms nearly repeat {listed([shortened(name, 40) for name in names], most=8)}, which makes "
        f"the standard errors over {_INFLATED} times as large. Such a term can look weak and still matter."
    )


def untested_terms(model: FittedModel) -> str:
    """Wald's test of a term needs enough clusters, and more of them the more columns the term has."""
    effects = model.results.effects
    if DENOMINATOR not in effects.columns or not model.abilities.has(Ability.STANDARD_ERRORS):
        return ""
    names = effects.filter(pl.col("statistic").is_null(), pl.col("df") > 0)["term"]
    if names.is_empty():
        return ""
    terms = listed([shortened(name, 40) for name in names])
    return f"No test of {terms}: it takes enough independent units, and an estimate with a standard error."


def bare_estimates(changes: Changes) -> str:
    """Why some of these changes have an estimate and no interval, where the others have both."""
    model = changes.model
    bare = changes.known().table.filter(pl.col("lower").is_null(), pl.col("upper").is_null())
    if bare.is_empty() or not model.abilities.has(Ability.STANDARD_ERRORS):
        return ""
    names = listed([shortened(name, 40) for name in bare["variable"].unique(maintain_order=True)])
    causes = []
    if any(note.kind == "separation" for note in model.notes):
        causes.append(
            "Where a term separates the labels, only a weak prior keeps its estimate finite, so read its "
            "direction and not its size."
        )
    if model.abilities.has_design:
        causes.append("Under a design, an interval needs several independent units that bear on it.")
    return sentences(f"A blank interval for {names} means that none can be trusted.", *causes)


def unequal_slopes(model: FittedModel) -> str:
    """An ordinal model may clearly fail the test that every cut has the same slopes."""
    test = model.results.proportional_odds
    if test is None:
        return ""
    statistic, df, p = test.row(0)
    if p is None or p >= _CLEAR_FAILURE:
        return ""
    if model.link.is_logit:
        assumption = "proportional odds"
        estimates = "odds ratios"
        options = spelt("ordered", "--ordered")
    else:
        assumption = "equal slopes"
        estimates = "coefficients"
        options = spelt("ordered and link", "--ordered and --link")
    return (
        f"The test of {assumption} fails: {chi_square_test(statistic, df, p)}. Some terms act differently at "
        f"different cuts, so their {estimates} are only averages. To give each label its own, fit without "
        f"{options}."
    )


def missed_section(model: FittedModel) -> list[Section]:
    """A section on the curves and the pair that are left in the residuals, or none if none is clear."""
    missed = model.results.missed
    if missed is None or not (missed.curves or missed.pair):
        return []
    signs = []
    if missed.curves:
        names = listed([shortened(name, 40) for name in missed.curves], most=5)
        signs.append(f"{'a curve' if len(missed.curves) == 1 else 'curves'} in {names}")
    if missed.pair:
        first, second = (shortened(name, 40) for name in missed.pair)
        signs.append(f"an interaction of {first} with {second}")
    text = f"The residuals show {', and '.join(signs)}, which this model lacks."
    return [Section("A better fit is likely", [text, f"Try: {missed.formula}"])]


def beyond_guarantee(choice: Choice, figures: Mapping[str, Any]) -> str:
    """Some rows may miss a guaranteed limit. `figures` are their rates at the choice, with intervals."""
    limit = read_rule(choice.rule)
    if choice.confidence is None or not isinstance(limit, Limit):
        return ""
    sign = 1 if limit.is_floor else -1
    kinder_end = "upper" if limit.is_floor else "lower"
    value = figures.get(limit.measure)
    at_best = figures.get(f"{limit.measure}_{kinder_end}")
    if value is None or at_best is None or not sign * value < sign * limit.bound:
        return ""
    start = f"{RATES[limit.measure].title} on these rows misses the guaranteed {stated(limit.bound)}"
    if sign * at_best >= sign * limit.bound:
        return f"{start}, but by no more than chance explains in a sample of this size."
    return (
        f"{start}, by more than chance explains. Check that they are like the rows that chose the threshold."
    )


def rows_left_out(split: str, count: float, events: float | None = None, event: str = "") -> str:
    """A split's rows without a score are in none of its figures. `events` of them are labelled `event`."""
    if not count:
        return ""
    why = "with missing values" if split == "train" else "without a score"
    text = f"These figures leave out {counted(count, 'row')} {why}"
    if events is None:
        return f"{text}."
    among = amount(events) if events else "none"
    return f"{text}, {among} of them labelled {event}. Such rows are never flagged."
