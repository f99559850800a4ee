"""What a plain fit has missed, and the formula that would catch it."""

from oddsmith.base.words import listed
from oddsmith.model.fitted import FittedModel
from oddsmith.present.numerals import shortened
from oddsmith.present.sections import Section

_LONGEST_NAME = 40


def missed_section(model: FittedModel) -> list[Section]:
    """A section on the curves and the pair that are left in the residuals, or none if none is clear."""
    missed = model.results.missed
    if missed is None or not (missed.curves or missed.pair):
        return []
    signs = []
    if missed.curves:
        names = listed([shortened(name, _LONGEST_NAME) for name in missed.curves], most=5)
        signs.append(f"{'a curve' if len(missed.curves) == 1 else 'curves'} in {names}")
    if missed.pair:
        first, second = (shortened(name, _LONGEST_NAME) for name in missed.pair)
        signs.append(f"an interaction of {first} with {second}")
    text = f"The residuals show {', and '.join(signs)}, which this model lacks."
    return [Section("A better fit is likely", [text, f"Try: {missed.formula}"])]
