"""The first sentences of the results, which say who was analysed, and the remarks for a paper's authors."""

from collections.abc import Sequence

from oddsmith.base.words import amount, counted, listed
from oddsmith.estimators.conditional.notes import MatchedSetsNote
from oddsmith.model.study import flow
from oddsmith.model.study.rows import tally_columns
from oddsmith.present.findings.cautions import unequal_slopes
from oddsmith.present.paper.numerals import fixed, p_clause, percent
from oddsmith.present.paper.study import Study
from oddsmith.present.wording import sentences

# The kinds of note whose facts are in the methods and the tables.
_TOLD = ("dropped_rows", "filled", "imputed", "matched_sets", "penalty", "selection")
_LOSSES = {
    flow.NO_WEIGHT: "had no weight",
    flow.ZERO_WEIGHT: "had a weight of zero",
    flow.OUTSIDE: "lay outside the subpopulation",
    flow.NO_OUTCOME: "lacked the outcome",
    flow.NO_PART: "belonged to no set",
    "validation": "went to the validation set",
    "test": "went to the test set",
    flow.INCOMPLETE: "lacked a predictor",
}


def results(study: Study) -> str:
    """How many rows were analysed, and how many had each outcome. The meaning is the authors' to write."""
    return sentences(_analysed(study), _outcomes(study), _matched_sets(study), _equal_slopes(study))


def _analysed(study: Study) -> str:
    if study.flow is None:
        return ""
    (_, total), *losses, (_, fitted) = study.flow.drop_nulls("remaining")["step", "n"].iter_rows()
    if not losses:
        return f"All {counted(total, 'observation')} were analysed."
    lost = listed([f"{amount(count)} {_LOSSES[step]}" for step, count in losses], most=len(_LOSSES))
    return f"Of {counted(total, 'observation')}, {lost}, which left {amount(fitted)} for the analysis."


def _outcomes(study: Study) -> str:
    model = study.model
    if not model.has_rows or model.is_conditional:
        return ""
    (tally,) = tally_columns(model.training("The results").rows, [])
    outcomes = tally.overall
    weighted = "weighted, " if outcomes.is_survey else ""
    counts = [
        f"{amount(count)} ({weighted}{percent(share)}%)"
        for count, share in zip(outcomes.counts, outcomes.shares, strict=True)
    ]
    if model.event is not None:
        return f"The event ({study.event}) occurred in {counts[1]}."
    names = model.equations.label_names
    parts = [f"{name} in {count}" for name, count in zip(names, counts, strict=True)]
    return f"The outcome was {listed(parts, most=20)}."


def _matched_sets(study: Study) -> str:
    for note in study.model.notes:
        if isinstance(note, MatchedSetsNote):
            sizes = " to ".join(dict.fromkeys(map(amount, (note.smallest, note.largest))))
            return (
                f"The estimates rest on {counted(note.sets, 'matched set')} of {sizes} observations, with "
                f"{counted(note.cases, 'case')} and {counted(note.rows - note.cases, 'control')}."
            )
    return ""


def _equal_slopes(study: Study) -> str:
    test = study.model.results.proportional_odds
    if test is None or test["p_value"][0] is None:
        return ""
    statistic, df, p_value = test.row(0)
    assumption = "proportional odds" if study.model.link.is_logit else "equal slopes"
    return (
        f"The score test of {assumption} gave χ²\xa0=\xa0{fixed(statistic, 1)} on {df} df "
        f"({p_clause(p_value)})."
    )


def remarks(study: Study, omissions: Sequence[str]) -> list[str]:
    """What the authors must know before they submit: the model's notes, and what the paper leaves out."""
    model = study.model
    notes = [note.without_cells().message for note in model.notes if note.kind not in _TOLD]
    texts = [*notes, unequal_slopes(model), *omissions]
    if not model.has_rows:
        texts.append(
            "A model file holds no rows, so there are no characteristics, crude odds ratios or flow of "
            "observations. For those, write the paper from the fit itself."
        )
    else:
        texts.append(study.why_no_columns)
    return list(filter(None, texts))
