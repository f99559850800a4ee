"""The report's panels for a model on images."""

from oddsmith.present.charts.pictures import Images
from oddsmith.present.evidence import Evidence
from oddsmith.present.numerals import significant
from oddsmith.present.report.panels import Panel
from oddsmith.present.wording import rows_title


def image_panels(evidence: Evidence, rows: bool) -> list[Panel]:
    if (images := Images.of(evidence)) is None:
        return []
    model, used, largest = evidence.model, images.used, significant(images.largest_weight, 2)
    pixels = f"The model uses all {used.size:,} pixels."
    if not used.all():
        pixels = f"The model uses {used.sum():,} of the {used.size:,} pixels, marked in orange."
    towards = "the label named" if model.kind != "ordinal" else "a higher label"
    weights = f"High values in orange pixels speak for {towards}; in blue ones, against."
    wide = len(model.labels) > 3
    panels = [
        Panel("The pixels used", f"{pixels} {images.remark}", pictures=images.mean_images(), wide=wide),
        Panel(
            "The weight map",
            f"{weights} {images.weights_remark}",
            pictures=images.weight_maps(),
            scale=largest,
            wide=wide,
        ),
    ]
    if rows and (scored := evidence.splits.get(evidence.last)):
        where = rows_title(evidence.last, evidence.is_fitted(evidence.last))
        caption = f"The errors that the model was surest of, on {where}. Rows count from 0."
        panels.append(Panel("Most confidently wrong", caption, pictures=images.most_wrong(scored), wide=True))
    return [panel for panel in panels if panel.pictures]
