"""All that differs in how the families are shown. A new family needs a row in this table."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from oddsmith.base.words import listed
from oddsmith.model.fitted import FittedModel
from oddsmith.present.colours import EVENT, distinct_colours, ordered_colours
from oddsmith.present.numerals import shortened_apart
from oddsmith.present.wording import event_text, label_text

_MOST_LISTED = 12


class FamilyDisplay(Struct, frozen=True):
    """One family's words and colours.

    Attributes:
        logit_title: The model's name under the logit.
        title: Its name under another link, whose title stands for {Link} or, in lower case, {link}.
        labels_title: What heads the list of its labels.
        list_labels: That list, from the labels' names.
        odds_of: Whose odds a ratio is about. It may name the {event}, or the {reference} label.
        favoured: What a positive slope speaks for, in a picture that is named after a label.
        colours: Colours for so many of its labels.
    """

    logit_title: str
    title: str
    labels_title: str
    list_labels: Callable[[Sequence[str]], str]
    odds_of: str
    favoured: str
    colours: Callable[[int], list[str]]


def event_against_other(names: Sequence[str]) -> str:
    """Two labels, of which the second is the event."""
    other, event = names
    return f"{event}, against {other}"


def _with_reference(names: Sequence[str]) -> str:
    return listed([f"{names[0]} (the reference)", *names[1:]], most=_MOST_LISTED)


def _in_order(names: Sequence[str]) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[:6], "...", *names[-5:]]
    return " < ".join(names)


_DISPLAYS = {
    "binary": FamilyDisplay(
        logit_title="Logistic",
        title="{Link}",
        labels_title="Event",
        list_labels=event_against_other,
        odds_of="{event}",
        favoured="the label named",
        colours=lambda count: [EVENT],
    ),
    "multinomial": FamilyDisplay(
        logit_title="Multinomial",
        title="Multinomial {link}",
        labels_title="Labels",
        list_labels=_with_reference,
        odds_of="the label named, against {reference}",
        favoured="the label named",
        colours=distinct_colours,
    ),
    "ordinal": FamilyDisplay(
        logit_title="Ordinal",
        title="Ordinal {link}",
        labels_title="Labels",
        list_labels=_in_order,
        odds_of="a higher label",
        favoured="a higher label",
        colours=ordered_colours,
    ),
}


def display_of(model: FittedModel) -> FamilyDisplay:
    """The row of the model's family."""
    return _DISPLAYS[model.family.kind]


def model_title(model: FittedModel) -> str:
    """As in "Logistic model", "Ordinal probit model" or "Logistic mixed model"."""
    display = display_of(model)
    link = model.link
    kind = display.logit_title
    if not link.is_logit:
        kind = display.title.format(Link=link.title, link=link.title.lower())
    if model.is_conditional:
        return f"Conditional {kind.lower()} model"
    return f"{kind} mixed model" if model.is_mixed else f"{kind} model"


def grouping_names(model: FittedModel) -> list[str]:
    """A mixed model's grouping factors, short enough for a sentence."""
    return shortened_apart([grouping.name for grouping in model.equations.encoding.groupings], 60)


def within_groups(model: FittedModel) -> str:
    """A sentence on what a mixed or conditional model's estimates hold fixed, or "" for any other."""
    if model.is_conditional:
        return "Each compares rows of the same matched set."
    if not model.is_mixed:
        return ""
    return (
        f"Each compares rows within the same {listed(grouping_names(model))}; "
        "averaged over groups, effects tend to be weaker."
    )


def odds_of(model: FittedModel) -> str:
    """What follows "the odds of" for this model's odds ratios."""
    return display_of(model).odds_of.format(event=event_text(model), reference=label_text(model.labels[0]))
