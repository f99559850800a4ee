"""The names of the tests that a model's terms get: by the likelihood ratio or, under a design, Wald's F."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from oddsmith.estimators.abilities import Ability
from oddsmith.model.fitted import FittedModel
from oddsmith.present.numerals import chi_square_test, decimals, degrees, f_test

# The column that the tables of terms and of the whole model have, if their statistic is an F.
DENOMINATOR = "denominator_df"


class TermTest(Struct, frozen=True):
    """One kind of test, in words.

    Attributes:
        headers: Of the columns that its figures take in the brief table, before the p-value.
        title: Of its statistic, along a chart's axis.
        meaning: A sentence for those who read that table or chart.
        caption: A sentence for the full table.
    """

    headers: tuple[str, ...]
    title: str
    meaning: str
    caption: str

    def figures(self, row: Mapping[str, Any]) -> list[str]:
        """A term's cells under the `headers`."""
        if DENOMINATOR not in row:
            return [decimals(row["statistic"], 1)]
        df = "" if row["statistic"] is None else f"{degrees(row['df'])}, {degrees(row[DENOMINATOR])}"
        return [decimals(row["statistic"], 1), df]


_LIKELIHOOD_RATIO = TermTest(
    headers=("Chi-sq",),
    title="Likelihood-ratio χ²",
    meaning="Chi-sq is the likelihood-ratio test of a whole term: how much worse the fit is without it.",
    caption="Each term against the model without it.",
)
_WALD = TermTest(
    headers=("F", "df"),
    title="Wald's F",
    meaning="F is Wald's test of a whole term, which allows for the design.",
    caption="Wald's F test of each term, which allows for the design.",
)
_ADDITIVE = TermTest(
    headers=("Chi-sq",),
    title="Wald's χ²",
    meaning="Chi-sq is Wald's test of a whole term.",
    caption="Wald's test of each term. That of an s() term leaves out the term's own penalty.",
)
_POOLED = TermTest(
    headers=("F", "df"),
    title="Wald's F",
    meaning="F is Wald's test of a whole term, pooled over the imputations.",
    caption="Wald's F test of each term, pooled over the imputations (D1).",
)


def term_test_of(model: FittedModel) -> TermTest | None:
    """The test that the model's terms get. None if they get none, as after a penalty."""
    if model.abilities.has(Ability.LIKELIHOOD_RATIO_TESTS):
        return _LIKELIHOOD_RATIO
    if model.abilities.has(Ability.STANDARD_ERRORS) and DENOMINATOR in model.results.effects.columns:
        return _POOLED if model.abilities.is_pooled else _WALD
    if model.abilities.has(Ability.STANDARD_ERRORS) and model.equations.encoding.is_additive:
        return _ADDITIVE
    return None


def tested_text(row: Mapping[str, Any]) -> str:
    """A row's test for a sentence, as in "Wald's F 3.1 on 3 and 9 df, p = 0.0816"."""
    if DENOMINATOR in row:
        return "Wald's " + f_test(row["statistic"], row["df"], row[DENOMINATOR], row["p_value"])
    return chi_square_test(row["statistic"], row["df"], row["p_value"])
