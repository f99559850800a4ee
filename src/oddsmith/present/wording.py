"""The names of measures, splits and labels, which the findings and the charts share."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from oddsmith.base.words import amount, counted
from oddsmith.columns.levels import value_name
from oddsmith.decision.scores import LabelledScores
from oddsmith.model.fitted import FittedModel
from oddsmith.present.numerals import LONGEST_NAME, shortened, shortened_apart


class RateName(Struct, frozen=True):
    """A rate's title, and what it counts."""

    title: str
    meaning: str


RATES = {
    "recall": RateName("Recall", "events caught"),
    "fpr": RateName("False-alarm rate", "other rows flagged"),
    "precision": RateName("Precision", "alarms that are right"),
    "accuracy": RateName("Accuracy", "rows decided rightly"),
}
_TITLES = {
    "auc": "AUC",
    "ks": "Kolmogorov-Smirnov",
    "mean_log_loss": "Log loss",
    "brier": "Brier score",
    "entropy_r2": "Entropy R2",
    "generalized_r2": "Generalized R2",
    "rase": "Root average squared error",
    "mean_abs_deviation": "Mean absolute deviation",
    "mcc": "Matthews correlation",
    "n": "Rows",
    "unscored": "Rows without a score",
    "std_error": "Std. error",
    "std_error_factor": "Std. error factor",
    "vif": "Variance inflation factor",
    "cooks_distance": "Cook's distance",
    "log_likelihood": "Log-likelihood",
    "saturated_log_likelihood": "Saturated log-likelihood",
    "df": "df",
    "p_value": "p-value",
    "lower": "Lower 95%",
    "upper": "Upper 95%",
    "data": "Given rows",
    "scores": "All rows",
    "out-of-fold": "Out of fold",
}
_ROWS = {"data": "the rows given", "scores": "these rows", "out-of-fold": "the training rows, out of fold"}


def title_of(name: str) -> str:
    """The title of a measure, a table's column or a split."""
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def rows_title(split: str, fitted: bool) -> str:
    """A split's rows, to follow "on", as in "on the test rows"."""
    if not fitted:
        return _ROWS.get(split, f"the {split} rows")
    if split == "train":
        return "the rows it was fitted to"
    return "these rows, which include fitted ones"


def cut_to(most: int, count: int, noun: str, which: str = "strongest") -> str:
    """A sentence that says that only some are shown, or "" if all are."""
    if count <= most:
        return ""
    return f"These are the {which} {most:,} of {counted(count, noun)}."


def sentences(*texts: str | None) -> str:
    """The texts that aren't empty, as one paragraph."""
    return " ".join(filter(None, texts))


def label_text(label: object) -> str:
    """A label's name. Scores that hold only one label have None for the other."""
    if label is None:
        return "the other label"
    return shortened(value_name(label), LONGEST_NAME)


def label_pair(labels: Iterable[Any]) -> tuple[str, str]:
    """The other label and the event, short enough to head a table's columns, but never the same."""
    other, event = shortened_apart(list(map(label_text, labels)), 40)
    return other, event


def outcome_text(model: FittedModel, label: object) -> str:
    """A label such as 1 or True says little by itself, so it comes with its column: "default = 1"."""
    response = model.setup.response
    if isinstance(label, str) or len(response) != 1:
        return label_text(label)
    return f"{shortened(response[0], LONGEST_NAME)} = {label_text(label)}"


def event_text(model: FittedModel) -> str:
    """The `outcome_text` of a model's event."""
    return outcome_text(model, model.event)


def event_name(scores: LabelledScores) -> str:
    """The event of some scores. A bare 1 or True would not read as a label, so that is "label 1"."""
    _, event = label_pair(scores.labels)
    return event if isinstance(scores.labels[1], str) else f"label {event}"


def linear_predictor_name(model: FittedModel) -> str:
    """What x b is called. It is the logit only under that link."""
    return "logit" if model.link.is_logit else "linear predictor"


def size_range(smallest: float, largest: float) -> str:
    """The sizes of some groups, as in "4 rows" or "2 to 9 rows"."""
    rows = counted(largest, "row")
    return rows if smallest == largest else f"{amount(smallest)} to {rows}"
