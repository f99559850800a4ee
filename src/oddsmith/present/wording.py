"""The words for a model's parts, which the summary, the charts and the report share."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from oddsmith.base.words import counted
from oddsmith.columns.levels import value_name
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Fixed, read_rule
from oddsmith.decision.sentences import stated
from oddsmith.model.model import Model
from oddsmith.present.numerals import LONGEST_NAME, decimals, p_value, shortened, shortened_apart

KINDS = {"binary": "Logistic", "multinomial": "Multinomial", "ordinal": "Ordinal"}
METHODS = {"mle": "maximum likelihood", "firth": "Firth's penalised likelihood"}
SCALES = {"logit": "logits", "probability": "probabilities", "score": "on a scale of their own"}
# Each rate's title, and what it counts.
RATES = {
    "recall": ("Recall", "events caught"),
    "fpr": ("False-alarm rate", "other rows flagged"),
    "precision": ("Precision", "alarms that are right"),
    "accuracy": ("Accuracy", "rows decided rightly"),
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
    """Of a measure, a table's column or a split."""
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def rows_title(split: str, fitted: bool) -> str:
    """As in "on the test rows"."""
    if not fitted:
        return _ROWS.get(split, f"the {split} rows")
    return "the rows it was fitted to" if split == "train" else "these rows, which include fitted ones"


def cut_to(most: int, count: int, noun: str, which: str = "strongest") -> str:
    """Says that only some are shown, or is empty if all are."""
    return f"These are the {which} {most:,} of {counted(count, noun)}." if count > most else ""


def label_text(label: object) -> str:
    return "the other label" if label is None else shortened(value_name(label), LONGEST_NAME)


def event_text(model: Model) -> str:
    """A label such as 1 or True says little by itself, so it comes with its column: "default = 1"."""
    response = model.setup.response
    if isinstance(model.event, str) or len(response) != 1:
        return label_text(model.event)
    return f"{shortened(response[0], LONGEST_NAME)} = {label_text(model.event)}"


def label_pair(labels: Iterable[Any]) -> tuple[str, str]:
    """Short enough to head a table's columns, but never the same."""
    other, event = shortened_apart(list(map(label_text, labels)), 40)
    return other, event


def is_given(choice: Choice) -> bool:
    """Whether its threshold was typed, and not chosen by a rule."""
    return isinstance(read_rule(choice.rule), Fixed)


def with_confidence(choice: Choice) -> str:
    return "" if choice.confidence is None else f" with {stated(choice.confidence)} confidence"


def whole_model_sentence(table: pl.DataFrame, *criteria: str) -> str:
    whole = table.row(0, named=True)
    parts = [f"log-likelihood {decimals(whole['log_likelihood'], 2)}"]
    if whole["statistic"] is not None:
        chance = f"= {p_value(whole['p_value'])}".replace("= <", "< ")
        parts.insert(0, f"chi-square {decimals(whole['statistic'], 1)} on {whole['df']:,} df, p {chance}")
    parts += [f"{name} {decimals(size, 1)}" for name in criteria if (size := whole[name.lower()])]
    return f"Whole model: {'; '.join(parts)}."
