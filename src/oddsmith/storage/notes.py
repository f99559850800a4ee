"""The kinds of note that a model file can hold."""

from functools import reduce
from operator import or_
from typing import TYPE_CHECKING

from oddsmith.columns import notes as column_notes
from oddsmith.columns.outcome import notes as outcome_notes
from oddsmith.decision import notes as decision_notes
from oddsmith.estimators import notes as estimator_notes
from oddsmith.estimators.additive import notes as additive_notes
from oddsmith.estimators.bins import notes as bins_notes
from oddsmith.estimators.conditional import notes as conditional_notes
from oddsmith.estimators.imputation import notes as imputation_notes
from oddsmith.estimators.mixed import notes as mixed_notes
from oddsmith.inference import notes as inference_notes
from oddsmith.inference.survey import notes as survey_notes
from oddsmith.io import notes as reading_notes
from oddsmith.model.new_data import UnlabelledRows, UnweightedRows
from oddsmith.notes.note import Note, TextNote
from oddsmith.prepare import leak_notes
from oddsmith.prepare import notes as preparation_notes
from oddsmith.sampling import notes as sampling_notes

_MODULES = (
    column_notes,
    outcome_notes,
    reading_notes,
    sampling_notes,
    preparation_notes,
    leak_notes,
    estimator_notes,
    additive_notes,
    bins_notes,
    conditional_notes,
    mixed_notes,
    imputation_notes,
    decision_notes,
    inference_notes,
    survey_notes,
)


class EditedFile(Note, frozen=True, kw_only=True, tag="edited_file"):
    """The model came from a file without a checksum."""

    kind = "edited"

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            "The model's file had no checksum, so it may have been edited. Its tables and any guarantee "
            "describe the model as it was first saved."
        )


def _note_classes() -> list[type[Note]]:
    """Every subclass of `Note` below this layer."""
    classes = [value for module in _MODULES for value in vars(module).values() if isinstance(value, type)]
    notes = [each for each in classes if issubclass(each, Note) and each is not Note]
    return [*notes, UnlabelledRows, UnweightedRows, EditedFile, TextNote]


if TYPE_CHECKING:
    AnyNote = Note
else:
    # The decoder picks a note's class by its tag, from a union of them all.
    AnyNote = reduce(or_, _note_classes())
