"""What the page needs to mark an answer. It compares what was typed with these values, and computes none."""

from collections.abc import Iterable, Mapping
from typing import Literal

from msgspec import Struct, field

from oddsmith.base.words import listed
from oddsmith.decision.thresholds import number_text

# A share runs from 0 to 1. "one" and "many" pick from options. Prose is kept, and left to a person to judge.
Kind = Literal["share", "count", "decision", "one", "many", "prose"]
Value = float | str | list[str]

NONE = "None"


class Mistake(Struct, frozen=True):
    """A wrong answer that a learner is likely to give, and what to tell them."""

    value: Value
    reason: str
    # What the same slip puts in other blanks. It tells apart two slips that give the same value here.
    alongside: Mapping[str, float] = field(default_factory=dict)


class Blank(Struct, frozen=True):
    """One question, with its right answers and its likely mistakes."""

    id: str
    kind: Kind
    label: str
    answers: list[Value]  # Any of these is right.
    hint: str  # For a wrong answer that fits none of the mistakes.
    mistakes: list[Mistake] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    shown: str | None = None  # The answer as the key prints it, where that takes care.

    @property
    def answer_text(self) -> str:
        """The first right answer, as the key prints it."""
        answer = self.answers[0]
        return self.shown or (f"{round(answer, 3):g}" if isinstance(answer, int | float) else str(answer))


def pick_one(id: str, label: str, options: Mapping[str, str | None]) -> Blank:
    """Each wrong option comes with its reason, and each right one with None."""
    answers: list[Value] = [text for text, reason in options.items() if reason is None]
    mistakes = [Mistake(text, reason) for text, reason in options.items() if reason is not None]
    return Blank(id, "one", label, answers, "", mistakes, list(options))


def signed(number: float) -> str:
    """A number as it is printed, with a true minus sign."""
    return number_text(float(number)).replace("-", "\N{MINUS SIGN}")


def in_words(items: Iterable[str]) -> str:
    """Every item, in a phrase: "A, B and C"."""
    every = list(items)
    return listed(every, most=len(every))
