"""The training rows' scores after imputation, for curves that are to describe every row."""

import numpy as np

from oddsmith.decision.scores import LabelledScores
from oddsmith.model.fitted import FittedModel
from oddsmith.model.imputed.training import ImputedTraining
from oddsmith.model.scoring import score_parts


def completed_scores(model: FittedModel) -> LabelledScores:
    """The pooled model's scores in all m completed tables, stacked, each with 1/m of its row's weight.

    A count or a rate of these is its mean over the tables. An interval from them would ignore the
    imputation and any design, so none may be shown.
    """
    training = model.training("A curve of the completed tables", other_rows_serve=False)
    assert isinstance(training, ImputedTraining)
    each = [
        model.scores(score_parts(rows, training.equations, ["train"])["train"])
        for rows in training.completed_rows()
    ]
    return LabelledScores(
        np.concatenate([scores.is_event for scores in each]),
        np.concatenate([scores.values for scores in each]),
        labels=each[0].labels,
        weights=np.concatenate([scores.row_weights for scores in each]) / len(each),
        recalibration=each[0].recalibration,
    )
