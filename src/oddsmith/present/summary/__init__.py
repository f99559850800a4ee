"""What `print` and a notebook show for a model, a set of scores or a choice."""

from typing import TYPE_CHECKING

from oddsmith.base.forks import require_polars
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.scores import Scores
from oddsmith.present.sections import Section, as_html, as_text
from oddsmith.present.summary.scores import choice_section, scores_sections

if TYPE_CHECKING:
    from oddsmith.model.model import Model


def summary_text(thing: "Model | Scores | Choice") -> str:
    return as_text(summary_sections(thing))


def summary_html(thing: "Model | Scores | Choice") -> str:
    return as_html(summary_sections(thing))


def summary_sections(thing: "Model | Scores | Choice") -> list[Section]:
    require_polars("A summary")
    if isinstance(thing, Choice):
        return [choice_section(thing)]
    if isinstance(thing, Scores):
        return scores_sections(thing)
    from oddsmith.present.summary.model import model_sections

    return model_sections(thing)
