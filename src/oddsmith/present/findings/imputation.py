"""How a model's missing values were imputed, and how much they cost."""

import math

from oddsmith.base.words import counted, spelt
from oddsmith.model import statistics
from oddsmith.model.fitted import FittedModel
from oddsmith.present.numerals import shortened
from oddsmith.present.sections import Fact
from oddsmith.present.wording import sentences


def imputation_facts(model: FittedModel) -> list[Fact]:
    """The imputations and the missing information. A model that pools nothing has none."""
    record = model.imputation
    if record is None:
        return []
    method = (
        f"{record.imputations:,} tables by chained equations, with {counted(record.iterations, 'iteration')} "
        "each, pooled by Rubin's rules."
    )
    return [Fact("Imputed", sentences(method, _missing_information(model, record.imputations)))]


def _missing_information(model: FittedModel, imputations: int) -> str:
    """There should be about as many imputations as its percentage (White, Royston and Wood, 2011)."""
    table = statistics.coefficients(model).drop_nulls("missing_information")
    if table.is_empty():
        return ""
    worst = table.row(int(table["missing_information"].to_numpy().argmax()), named=True)
    percentage = 100 * worst["missing_information"]
    text = f"Missing information is at most {max(percentage, 1):.0f}%, for {shortened(worst['term'], 60)}."
    if percentage < 1.5 * imputations:
        return text
    wanted = 10 * math.ceil(percentage / 10)
    more = spelt(f"od.Impute({wanted})", f"--imputations {wanted}")
    return f"{text} So another seed could move the limits noticeably: use {more}."


def averaged_measures(model: FittedModel) -> str:
    """That the training rows' measures are of every row, though other figures leave out incomplete ones."""
    return "" if model.imputation is None else "The fitted rows' measures are means over the imputed tables."
