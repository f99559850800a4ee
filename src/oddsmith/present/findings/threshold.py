"""How a model decides: its threshold and the rule behind it, or its cost matrix."""

from oddsmith.base.progress import announce
from oddsmith.columns.levels import value_name
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.reasons import onset
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.sentences import false_alarms_sentence, misses_sentence, stated
from oddsmith.decision.uncertainty.bootstrap import POOLED_CELLS
from oddsmith.formula.bins.points import PointScale
from oddsmith.model.fitted import FittedModel
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings.labels import MOST_SIDE_BY_SIDE
from oddsmith.present.findings.scorecard import cut_off_text
from oddsmith.present.findings.weighted import weighted_outcome
from oddsmith.present.numerals import between, shortened_apart, significant
from oddsmith.present.sections import Fact, FactList, LabelMatrix, Section
from oddsmith.present.wording import sentences

BY_LEAST_COST = "Each row gets the decision with the least expected cost."


def line_titles(choice: Choice, card: PointScale | None) -> tuple[str, str | None]:
    """The threshold and the start of any review band, in points if there is a `card`."""
    return (
        cut_off_text(card, choice.cut) or choice.printed,
        cut_off_text(card, choice.review_cut) or choice.review_printed,
    )


def lines_text(choice: Choice, card: PointScale | None = None) -> str:
    """The threshold, and the start of any review band, as in "0.6, with review from 0.2"."""
    threshold, review = line_titles(choice, card)
    if review is None:
        return threshold
    return f"{threshold}, with review {onset(choice.lower or card is not None)} {review}"


def rule_text(choice: Choice) -> str:
    """The rule, with any confidence that was asked of it."""
    if choice.confidence is None:
        return choice.rule
    return f"{choice.rule} with {stated(choice.confidence)} confidence"


def threshold_text(choice: Choice) -> str:
    """The lines, and any rule that chose them, as in "0.12, for recall >= 0.9"."""
    if choice.is_given:
        return lines_text(choice)
    return f"{lines_text(choice)}, for {rule_text(choice)}"


def threshold_facts(evidence: Evidence) -> list[Fact]:
    """A chosen threshold and what it does to the last split, in brief."""
    choice = evidence.model.choice
    if choice is None:
        return []
    facts = [Fact("Threshold", threshold_text(choice))]
    if evidence.confusion is not None:
        rows = evidence.last_rows_title
        if choice.review_cut is not None:
            rows += " and by the alarms alone"
        counts = evidence.counts
        outcome = f"{misses_sentence(counts)} {false_alarms_sentence(counts)}"
        if evidence.is_weighted:
            outcome = weighted_outcome(counts)
        facts.append(Fact("Outcome", f"On {rows}, {outcome[:1].lower()}{outcome[1:]}"))
    return facts


def rule_section(evidence: Evidence) -> list[Section]:
    """The section on a model's chosen threshold or its cost matrix, or none if it has neither."""
    model = evidence.model
    if model.choice is None:
        return costs_section(model)
    split = evidence.choosing_split
    scores = None
    if evidence.splits and split in ("out-of-fold", *model.parts[1:]):
        scores = model.scores(split)
    # Where the last split made the choice, its decisions have a section of their own.
    is_told_later = evidence.confusion is not None and split == evidence.last
    return [choice_section(model.choice, scores, outcome=not is_told_later)]


def choice_section(choice: Choice, scores: LabelledScores | None = None, *, outcome: bool = True) -> Section:
    """A threshold in full. With the `scores` that chose it, it gets an interval."""
    alike = spread = None
    if (scores is None or not scores.ratings) and choice.alike():
        alike = f"Any threshold {choice.alike()} decides those rows alike."
    if scores is not None and (interval := threshold_interval(choice, scores)):
        spread = f"Other such samples would choose {interval} (95% interval)."
    texts = {
        "Rule": None if choice.is_given else rule_text(choice) + choice.where(),
        "Reason": choice.reason,
        "Guarantee": choice.guarantee,
        "Outcome": choice.outcome() if outcome else None,
        "Leeway": sentences(alike, spread),
    }
    return Section(choice.heading(), [FactList([Fact(label, text) for label, text in texts.items() if text])])


def threshold_interval(choice: Choice, scores: LabelledScores) -> str:
    """What other samples would choose, by the bootstrap, or "".

    A rule can be run again only on the rows that it chose on.
    """
    if choice.is_given or choice.budget_rows is not None:
        return ""
    if choice.scale != scores.scale or scores.counts(choice) != choice.counts:
        return ""
    announce("Resampling for intervals")
    lower, upper = scores.bootstrap("threshold", threshold=choice, most=POOLED_CELLS)["lower", "upper"].row(0)
    return "" if lower == upper else between(lower, upper, significant)


def costs_section(model: FittedModel) -> list[Section]:
    """The section on a model's cost matrix, or none if it has none."""
    if model.costs is None:
        return []
    names = shortened_apart(list(map(value_name, model.labels)), 40)
    cells = [list(map(significant, row)) for row in model.costs]
    return [Section("Costs", [BY_LEAST_COST, LabelMatrix(names, cells)], wide=len(names) > MOST_SIDE_BY_SIDE)]
