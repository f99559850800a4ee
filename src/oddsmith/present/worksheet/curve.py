"""Part 1: the logistic curve, and what its slope changes."""

import numpy as np
from msgspec import Struct

from oddsmith.decision.read_scores import read_scores
from oddsmith.present.worksheet.blanks import Blank, Mistake, pick_one, signed
from oddsmith.present.worksheet.exercise import Exercise

SLOPES = (1, 10, 100, 1_000)
REACH = 5  # The plot runs from -REACH to REACH.


class CurvePart(Struct, frozen=True):
    """The part's blanks, and the numbers that its plot and table show."""

    blanks: list[Blank]
    logits: list[float]
    probabilities: dict[int, list[float]]  # At those logits, for each slope.
    outline: str  # The points of the curve at slope 1. Any other slope is this, squeezed sideways.


def probabilities(logits: list[float]) -> list[float]:
    """A probability doesn't depend on its label, so any labels serve."""
    return [float(p) for p in read_scores([True] * len(logits), logit=logits).probability]


def probability_blank(id: str, label: str, logit: float, slope: int = 1) -> Blank:
    """A blank for the probability at a logit, with the usual slips of a calculator."""
    product = float(slope * logit)
    answer, mirrored, unsloped = probabilities([product, -product, float(logit)])
    mistakes = [
        Mistake(
            unsloped, "That is the value at slope 1. Multiply z by the slope before you use the formula."
        ),
        Mistake(mirrored, "That is the chance of label 0. Check the sign: the power of e has a minus in it."),
        Mistake(product, "That is the logit itself. It still has to go through the formula."),
    ]
    if abs(product) < 10:
        power = float(np.exp(-product))
        mistakes += [
            Mistake(power, "That is the power of e alone. Add 1 to it, then divide 1 by the sum."),
            Mistake(1 + power, "That is the bottom of the fraction. One step is left: divide 1 by it."),
            Mistake(1 / power, "Those are the odds. A probability is the odds divided by 1 plus the odds."),
        ]
    hint = f"Raise e to the power {signed(round(-product, 12) + 0)}, add 1, then divide 1 by the sum."
    return Blank(id, "share", label, [answer], hint, [each for each in mistakes if each.value != answer])


def curve(exercise: Exercise) -> CurvePart:
    """Ask for points on the curve at several slopes."""
    z = exercise.curve_logit
    asked = [(1, 0.0), (1, z), (10, z), (1_000, -z), (1_000, 0.0)]
    blanks = [
        probability_blank(f"curve-{place}", f"Slope {slope:,} and z = {signed(logit)}", logit, slope)
        for place, (slope, logit) in enumerate(asked)
    ]
    zero = "The curve is steep there, but any slope times 0 is still 0. What does the formula give for 0?"
    blanks[-1].mistakes[:0] = [Mistake(0, zero), Mistake(1, zero)]
    logits = [-z, 0.0, z]
    table = {slope: probabilities([slope * logit for logit in logits]) for slope in SLOPES}
    return CurvePart([*blanks, _slope_question()], logits, table, _outline())


def _slope_question() -> Blank:
    return pick_one(
        "curve-slope",
        "An alarm is raised when p is 0.5 or more. As the slope goes from 1 to 1,000, what happens?",
        {
            "More values of z raise an alarm": "Move the slider and watch where the curve crosses 0.5.",
            "The same values of z raise an alarm": None,
            "Fewer values of z raise an alarm": "Can a positive slope change the sign of z? Try the slider.",
        },
    )


def _outline() -> str:
    far = float(REACH * SLOPES[-1])
    logits = [-far, *(tenths / 10 for tenths in range(-100, 101)), far]
    return " ".join(f"{z:g},{1 - p:.4f}" for z, p in zip(logits, probabilities(logits), strict=True))
