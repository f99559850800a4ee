"""The report's panels for more than two labels."""

from oddsmith.columns.levels import value_name
from oddsmith.present.charts import thresholds
from oddsmith.present.charts.matrix import MOST_LABELS, Matrix
from oddsmith.present.evidence import Evidence
from oddsmith.present.labels import commonest, cut_short, label_grid
from oddsmith.present.numerals import LONGEST_NAME, shortened_apart
from oddsmith.present.report.panels import Panel
from oddsmith.present.report.quality import ON_THE_DIAGONAL
from oddsmith.present.wording import rows_title

_MOST_SIDE_BY_SIDE = 6


def label_panels(evidence: Evidence) -> list[Panel]:
    """The matrix, then each label against the rest. Of many, the commonest."""
    model, split = evidence.model, evidence.last
    if model.kind == "binary" or evidence.confusion is None:
        return []
    where = f"On {rows_title(split, evidence.is_fitted(split))}."
    matrix = Matrix.of(evidence.confusion)
    shading = "The shade is the share of the actual label's rows."
    if matrix.is_numbered:
        shading += " The columns are numbered like the rows."
    brackets = "" if evidence.is_fitted(split) else " In brackets are 95% intervals."
    by_label = label_grid(evidence, evidence.splits.get(split), MOST_LABELS, LONGEST_NAME)
    wide = len(model.labels) > _MOST_SIDE_BY_SIDE
    return [
        Panel("Confusion matrix", f"{where} {shading} {matrix.remark}", matrix=matrix, wide=wide),
        Panel("Each label", f"{where}{brackets} {matrix.remark}", table=by_label, wide=wide),
        *(_curves(evidence) if evidence.splits else []),
    ]


def _curves(evidence: Evidence) -> list[Panel]:
    labels = evidence.model.labels
    names = shortened_apart(list(map(value_name, labels)))
    each = [(names[place], evidence.scores(labels[place])) for place in commonest(evidence)]
    rocs = [(name, thresholds.label_roc(splits)) for name, splits in each]
    calibrations = [(name, thresholds.calibration(splits)) for name, splits in each]
    key = list(evidence.splits)
    remark = cut_short(evidence)
    caption = f"ROC curves: the nearer to the top left, the better. {remark}"
    return [
        Panel("Each label against the rest", caption, multiples=rocs, key=key, wide=True),
        Panel("Calibration", f"{ON_THE_DIAGONAL} {remark}", multiples=calibrations, key=key, wide=True),
    ]
