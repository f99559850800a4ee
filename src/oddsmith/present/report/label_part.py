"""The report's panels for more than two labels."""

import numpy as np

from oddsmith.present.charts import thresholds
from oddsmith.present.evidence import Evidence
from oddsmith.present.labels import commonest, cut_short, label_grid, matrix_grid
from oddsmith.present.report.panels import Panel
from oddsmith.present.report.quality import ON_THE_DIAGONAL
from oddsmith.present.wording import label_text, rows_title

_MOST_IN_A_MATRIX = 30


def label_panels(evidence: Evidence) -> list[Panel]:
    """The matrix, then each label against the rest. Of many, the commonest."""
    model, split = evidence.model, evidence.last
    if model.kind == "binary" or evidence.confusion is None:
        return []
    where = f"On {rows_title(split, evidence.is_fitted(split))}."
    kept = np.isin(np.arange(len(model.labels)), commonest(evidence, _MOST_IN_A_MATRIX))
    matrix = thresholds.confusion(evidence.confusion.filter(np.outer(kept, kept).ravel()))
    shading = f"The shade is the share of the actual label's rows. {cut_short(evidence, _MOST_IN_A_MATRIX)}"
    brackets = "" if evidence.is_fitted(split) else " In brackets are 95% intervals."
    by_label = label_grid(evidence, evidence.splits.get(split))
    # The matrix comes again as a table, for screen readers and for copying.
    again = matrix_grid(evidence, _MOST_IN_A_MATRIX)
    return [
        Panel("Confusion matrix", f"{where} {shading}", matrix),
        Panel("Each label", f"{where}{brackets} {cut_short(evidence)}", table=by_label),
        *(_curves(evidence) if evidence.splits else []),
        Panel("The matrix as a table", where, table=again, wide=True, folded=True),
    ]


def _curves(evidence: Evidence) -> list[Panel]:
    labels, key = [evidence.model.labels[place] for place in commonest(evidence)], list(evidence.splits)
    each = [(label_text(label), evidence.scores(label)) for label in labels]
    rocs = [(name, thresholds.label_roc(splits)) for name, splits in each]
    calibrations = [(name, thresholds.calibration(splits)) for name, splits in each]
    caption = "ROC curves: the nearer to the top left, the better."
    return [
        Panel("Each label against the rest", caption, multiples=rocs, key=key, wide=True),
        Panel("Calibration", ON_THE_DIAGONAL, multiples=calibrations, key=key, wide=True),
    ]
