"""Part 2: from logits to probabilities, decisions and the four counts."""

from typing import Any

from msgspec import Struct

from oddsmith.base.records import replace
from oddsmith.decision.read_scores import read_scores
from oddsmith.decision.scores import LabelledScores
from oddsmith.present.worksheet.blanks import Blank, Kind, Mistake, signed
from oddsmith.present.worksheet.curve import probability_blank
from oddsmith.present.worksheet.exercise import Exercise

CELLS = {"tp": "TP", "fp": "FP", "fn": "FN", "tn": "TN", "accuracy": "Accuracy"}
TIE = 1e-9  # A probability this near a threshold is on it.
_CHARACTER_SHARE = 0.033  # Of the chart's width, on a narrow phone.

HINTS = {
    "tp": "Count the samples with label 1 and decision 1.",
    "fp": "Count the samples with label 0 and decision 1.",
    "fn": "Count the samples with label 1 and decision 0.",
    "tn": "Count the samples with label 0 and decision 0.",
    "accuracy": "Add TP and TN, then divide by the number of samples.",
}
ON_THE_THRESHOLD = (
    "A probability sits exactly on the threshold. The rule is p ≥ threshold, not p > threshold."
)
LOGIT_COMPARED = "Did you compare the logit with the threshold? It is the probability that has to reach it."
ROUNDED = "Rounding has carried this one across the threshold. Compare it with more decimals."
LABEL_COPIED = "That matches the label, but a decision looks only at the probability and the threshold."
ERRORS_SWAPPED = "FP and FN may be swapped. The second letter is the decision: P is an alarm, N is no alarm."
HITS_SWAPPED = "TP and TN may be swapped. The second letter is the decision: P is an alarm, N is no alarm."

Row = dict[str, Any]


class SampleRow(Struct, frozen=True):
    """One row of the exercise, with the blank for its probability."""

    name: str
    logit: float
    label: int
    probability: float
    blank: Blank


class Setting(Struct, frozen=True):
    """One threshold, and all that follows from it."""

    threshold: float
    counts: Row
    outcomes: dict[str, str]  # TP, FP, FN or TN, by the sample's name.
    tied: list[str]  # The samples that sit exactly on the threshold.
    decision_blanks: list[Blank]
    count_blanks: list[Blank]

    def having(self, *outcomes: str) -> list[str]:
        """The names of the samples that have any of these outcomes."""
        return [name for name, outcome in self.outcomes.items() if outcome in outcomes]


def counts_at(given: LabelledScores, threshold: float) -> Row:
    """The confusion counts and rates at a threshold."""
    return given.at(threshold).row(0, named=True)


def decisions_at(given: LabelledScores, threshold: float) -> list[int]:
    """Each row's decision at a threshold, as 0 or 1."""
    return given.decisions(threshold)["decision"].to_list()


def just_above(threshold: float) -> float:
    """The threshold that a learner applies when they take a tie for no alarm."""
    return min(threshold + TIE, 1)


def samples(exercise: Exercise) -> list[SampleRow]:
    """The exercise's rows."""
    found = []
    columns = exercise.names, exercise.logits, exercise.labels, exercise.scores.probability.tolist()
    for name, logit, label, probability in zip(*columns, strict=True):
        blank = probability_blank(f"p-{name}", f"Probability of {name}", logit)
        shown = _probability_text(probability, exercise.thresholds)
        found.append(SampleRow(name, logit, label, probability, replace(blank, shown=shown)))
    return found


def _probability_text(probability: float, thresholds: tuple[float, ...]) -> str:
    """Three decimals, or as many more as it takes not to look like a tie, or like a certainty."""
    marks = [mark for mark in (0, *thresholds, 1) if abs(mark - probability) > TIE]
    for digits in range(3, 11):
        rounded = round(probability, digits)
        if all((rounded - mark) * (probability - mark) > 0 for mark in marks):
            break
    return f"{probability:.{digits}f}"


def settings(exercise: Exercise) -> list[Setting]:
    """The counts and blanks for each of the exercise's thresholds."""
    return [_setting(exercise, place, threshold) for place, threshold in enumerate(exercise.thresholds)]


def label_rows(settings: list[Setting]) -> list[int]:
    """For each threshold, the lowest row of the chart in which its label clears the others, on a phone."""
    ends: list[float] = []
    rows = []
    for setting in settings:
        half_width = (len(signed(setting.threshold)) + 1) * _CHARACTER_SHARE / 2
        free = (row for row, end in enumerate(ends) if end <= setting.threshold - half_width)
        row = next(free, len(ends))
        ends[row : row + 1] = [setting.threshold + half_width]
        rows.append(row)
    return rows


def logit_scores(exercise: Exercise) -> LabelledScores:
    """The scores of a learner who compares logits with the threshold."""
    return read_scores(exercise.labels, score=[float(z) for z in exercise.logits])


def _setting(exercise: Exercise, place: int, threshold: float) -> Setting:
    right = exercise.scores
    # Each slip is a different way to decide, so the library can work out where it leads.
    slips = {
        ON_THE_THRESHOLD: (right, just_above(threshold)),
        LOGIT_COMPARED: (logit_scores(exercise), threshold),
    }
    decided = right.decisions(threshold)
    counts = counts_at(right, threshold)
    decisions = decided["decision"].to_list()
    slipped = {reason: decisions_at(*slip) for reason, slip in slips.items()}
    pairs = zip(exercise.names, decisions, slipped[ON_THE_THRESHOLD], strict=True)
    miscounted = {reason: counts_at(*slip) for reason, slip in slips.items()}
    return Setting(
        threshold,
        counts,
        dict(zip(exercise.names, decided["outcome"], strict=True)),
        [name for name, ours, theirs in pairs if ours != theirs],
        _decision_blanks(exercise, place, decisions, slipped),
        count_blanks(f"count-{place}", f"at {signed(threshold)}", counts, miscounted),
    )


def _decision_blanks(
    exercise: Exercise, place: int, decisions: list[int], slipped: dict[str, list[int]]
) -> list[Blank]:
    threshold = exercise.thresholds[place]
    ids = [f"decision-{place}-{name}" for name in exercise.names]
    rounded = read_scores(exercise.labels, probability=exercise.scores.probability.round(2))
    slipped = slipped | {ROUNDED: decisions_at(rounded, threshold), LABEL_COPIED: list(exercise.labels)}
    return [
        Blank(
            ids[row],
            "decision",
            f"Decision for {name} at {signed(threshold)}",
            [decisions[row]],
            f"Set the probability of {name} beside {signed(threshold)}. Does it reach the threshold?",
            [
                Mistake(column[row], reason, dict(zip(ids, column, strict=True)))
                for reason, column in slipped.items()
                if column[row] != decisions[row]
            ],
        )
        for row, name in enumerate(exercise.names)
    ]


def count_blanks(prefix: str, where: str, counts: Row, slipped: dict[str, Row]) -> list[Blank]:
    """TP, FP, FN, TN and accuracy. `slipped` has the counts that each likely slip gives, by its reason."""
    swaps = {
        ERRORS_SWAPPED: counts | {"fp": counts["fn"], "fn": counts["fp"]},
        HITS_SWAPPED: counts | {"tp": counts["tn"], "tn": counts["tp"]},
    }
    blanks = []
    for cell, title in CELLS.items():
        mistakes = [
            Mistake(row[cell], reason, {f"{prefix}-{other}": row[other] for other in CELLS})
            for reason, row in (slipped | swaps).items()
            if row[cell] != counts[cell]
        ]
        mistakes += _miscounts(cell, counts)
        kind: Kind = "share" if cell == "accuracy" else "count"
        blanks.append(
            Blank(f"{prefix}-{cell}", kind, f"{title} {where}", [counts[cell]], HINTS[cell], mistakes)
        )
    return blanks


def _miscounts(cell: str, counts: Row) -> list[Mistake]:
    tp, fp, fn, tn = (counts[name] for name in ("tp", "fp", "fn", "tn"))
    if cell == "accuracy":
        slips = {
            "That is the share of wrong decisions. Accuracy counts the right ones.": 1 - counts["accuracy"],
            "That is the share of events caught. Accuracy counts the label 0s too.": counts["recall"],
            "That is the number of right decisions. Divide it by the number of samples.": tp + tn,
        }
    else:
        label = int(cell in ("tp", "fn"))
        decision = int(cell in ("tp", "fp"))
        column = tp + fp if decision else fn + tn
        row = tp + fn if label else fp + tn
        slips = {
            f"That is every sample with decision {decision}. Keep only those whose label is {label}.": column,
            f"That is every sample with label {label}. Keep only those whose decision is {decision}.": row,
        }
    return [Mistake(value, reason) for reason, value in slips.items()]
