"""What the authors of a paper may ask of it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypedDict

from oddsmith.inference.effects.steps import Step


class PaperOptions(TypedDict, total=False):
    """The options of a report for Word or Excel. `Model.report` describes them."""

    variable_labels: Mapping[str, str] | None
    by: str | None
    medians: Collection[str] | None
    steps: Mapping[str, Step] | None
    interval: str | None
    validate: int | bool | None
    risks: str | Sequence[str] | Mapping[str, Sequence[Any] | None] | None
