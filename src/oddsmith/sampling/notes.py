"""Notes on the weights and the subjects that the user didn't name."""

from oddsmith.base.words import spelt
from oddsmith.notes.note import Note


class FileWeightNote(Note, frozen=True, kw_only=True, tag="file_weight"):
    """The file itself names a column as its weight, as an SPSS file can."""

    kind = "file_weight"
    weight: str

    @property
    def message(self) -> str:
        """The note in sentences."""
        without = spelt("give weights=False", "give --no-weights")
        return (
            f"The file is weighted by {self.weight}, so each row counts that many times. "
            f"To ignore that, {without}."
        )


class SubjectNote(Note, frozen=True, kw_only=True, tag="subject"):
    """An identifier that repeats was taken as the column of subjects."""

    kind = "subject"

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"{self.columns[0]} repeats, so it is taken to name subjects: splits and folds keep each whole."
        )


class CopiesNote(Note, frozen=True, kw_only=True, tag="copies"):
    """Rows were copied, or repeated `by_weight`, and each set was taken as one subject."""

    kind = "copies"
    by_weight: bool
    split_is_given: bool

    @property
    def message(self) -> str:
        """The note in sentences."""
        found = "Many rows are exact copies of others, far more than their columns' variety explains."
        if self.by_weight:
            found = "The weights repeat rows far more often than their columns' variety explains."
        places = "splits, folds and guarantees"
        if self.split_is_given:
            places = "folds and guarantees, but the split is yours: check that it keeps them together"
        return f"{found} A row and its copies are one subject in {places}. Standard errors count them all."
