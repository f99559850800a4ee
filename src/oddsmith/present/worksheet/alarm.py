"""Part 3: a sensor alarm's threshold, by fewest misses and then fewest false alarms."""

from msgspec import Struct

from oddsmith.base.words import counted
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.scores import LabelledScores
from oddsmith.present.worksheet.blanks import NONE, Blank, Mistake, in_words, pick_one, signed
from oddsmith.present.worksheet.counting import (
    LOGIT_COMPARED,
    ON_THE_THRESHOLD,
    Setting,
    just_above,
    logit_scores,
)
from oddsmith.present.worksheet.exercise import USUAL_THRESHOLD, Exercise


class ThresholdMove(Struct, frozen=True):
    """What changes when the threshold moves from 0.5 to another."""

    threshold: float
    blank: Blank
    sentence: str


class Alarm(Struct, frozen=True):
    """The part's answer, its reasoning and its blanks."""

    choice: Choice
    reasoning: str
    blanks: list[Blank]
    moves: list[ThresholdMove]


def alarm(exercise: Exercise, settings: list[Setting]) -> Alarm:
    """Apply the rule "min fn" to the exercise, and ask for each step of it."""
    choice = exercise.scores.choose("min fn", among=exercise.thresholds)
    finalists = [each for each in settings if each.counts["fn"] == choice.fn]
    reasoning = _reasoning(choice, finalists)
    objections = {signed(each.threshold): _objection(each, choice) for each in settings}
    why = "Write down your reasoning, with the counts that decide it."
    blanks = [
        _finalists_blank(settings, finalists),
        pick_one("alarm-choice", "Which threshold does the rule choose?", objections),
        Blank("alarm-why", "prose", why, [reasoning], ""),
    ]
    moves = [
        _move(exercise, place) for place, each in enumerate(exercise.thresholds) if each != USUAL_THRESHOLD
    ]
    return Alarm(choice, reasoning, blanks, moves)


def _finalists_blank(settings: list[Setting], finalists: list[Setting]) -> Blank:
    def with_fewest(cell: str) -> list[str]:
        fewest = min(each.counts[cell] for each in settings)
        return [signed(each.threshold) for each in settings if each.counts[cell] == fewest]

    right = [signed(each.threshold) for each in finalists]
    tie = "That one does have the fewest misses. Does any other have just as few?"
    return Blank(
        "alarm-fewest",
        "many",
        "Which thresholds have the fewest misses? Tick all that do.",
        [right],
        "A miss is an FN. Find the smallest FN, and tick every threshold that has it.",
        [
            *(Mistake([one], tie) for one in right),
            Mistake(with_fewest("fp"), "That is the fewest false alarms (FP). A miss is an FN."),
        ],
        [signed(each.threshold) for each in settings],
    )


def _objection(setting: Setting, choice: Choice) -> str | None:
    """Why the rule passes over a threshold. One with the same counts as the choice is just as right."""
    if setting.counts["fn"] != choice.fn:
        return "Another threshold misses fewer faults. Misses come first, whatever the false alarms."
    if setting.counts["fp"] != choice.fp:
        return "This one has the fewest misses, but it is not alone. What breaks the tie?"
    return None


def _reasoning(choice: Choice, finalists: list[Setting]) -> str:
    names = in_words(signed(each.threshold) for each in finalists)
    if len(finalists) == 1:
        return f"{names} alone has the fewest misses ({choice.fn}), so false alarms don't come into it."
    false_alarms = in_words(f"{each.counts['fp']} at {signed(each.threshold)}" for each in finalists)
    best = [signed(each.threshold) for each in finalists if _objection(each, choice) is None]
    verdict = f"So the rule chooses {best[0]}."
    if len(best) > 1:
        verdict = f"{in_words(best)} decide every sample alike, so any of them is right."
    misses = counted(choice.fn or 0, "miss", "misses")
    tie = f"{names} tie for the fewest misses, with {misses} each."
    return f"{tie} False alarms come next: {false_alarms}. {verdict}"


def _move(exercise: Exercise, place: int) -> ThresholdMove:
    threshold = exercise.thresholds[place]

    def changed(before: float, after: float, given: LabelledScores = exercise.scores) -> list[str]:
        return [exercise.names[row] for row in given.changes(before, after)["row"]] or [NONE]

    blank = Blank(
        f"changes-{place}",
        "many",
        f"Which samples get a different decision at {signed(threshold)} than at 0.5?",
        [changed(USUAL_THRESHOLD, threshold)],
        f"Go down your decisions at {signed(threshold)} and compare each with the decision at 0.5. "
        "Only a probability between the two thresholds can change sides.",
        [
            Mistake(changed(just_above(USUAL_THRESHOLD), just_above(threshold)), ON_THE_THRESHOLD),
            Mistake(changed(USUAL_THRESHOLD, threshold, logit_scores(exercise)), LOGIT_COMPARED),
            Mistake(
                changed(1, threshold), "That is every alarm at this threshold. Tick only those that change."
            ),
        ],
        [*exercise.names, NONE],
    )
    return ThresholdMove(threshold, blank, _move_sentence(exercise, threshold))


def _move_sentence(exercise: Exercise, threshold: float) -> str:
    before, after = (exercise.scores.decisions(each)["outcome"] for each in (USUAL_THRESHOLD, threshold))
    words = {"TP": "a caught fault", "FP": "a false alarm", "FN": "a miss", "TN": "rightly quiet"}
    changes = [
        f"{exercise.names[row]} goes from {words[before[row]]} to {words[after[row]]}"
        for row in exercise.scores.changes(USUAL_THRESHOLD, threshold)["row"]
    ]
    return "; ".join(changes) or "no decision changes"
