"""Notes on the weights, the clusters and the subjects that the user didn't name."""

from oddsmith.base.words import counted, listed, option, spelt
from oddsmith.notes.note import Note


class FileWeightNote(Note, frozen=True, kw_only=True, tag="file_weight"):
    """The file itself names a column as its weight, as an SPSS file can."""

    kind = "file_weight"
    weight: str
    is_sampling: bool = False

    @property
    def message(self) -> str:
        """The note in sentences."""
        without = spelt("give weights=False", "give --no-weights")
        meaning = "" if self.is_sampling else ", so each row counts that many times"
        return f"The file is weighted by {self.weight}{meaning}. To ignore that, {without}."


class SamplingWeightsNote(Note, frozen=True, kw_only=True, tag="sampling_weights"):
    """Weights that aren't whole were taken as sampling weights. An array of them has no `weight` name."""

    kind = "sampling_weights"
    weight: str | None = None

    @property
    def message(self) -> str:
        """The note in sentences."""
        subject = "The weights" if self.weight is None else f"The weights in {self.weight}"
        return (
            f"{subject} aren't whole, so they are taken as sampling weights: their scale changes nothing, "
            "and errors are the sandwich. If the survey has strata or clusters, give them "
            f"{spelt('in od.Sampling', 'as --strata and --cluster')}. If the weights count rows, "
            f"say so with {spelt('od.Frequency', '--frequency')}."
        )


class DefaultClusterNote(Note, frozen=True, kw_only=True, tag="default_cluster"):
    """An identifier that repeats was taken as the column of clusters.

    Attributes:
        is_kept_whole: Whether each cluster stays in one part and one fold.
        lone_rows: How many rows lack it, and so are each a cluster.
    """

    kind = "cluster"
    is_kept_whole: bool = False
    lone_rows: int = 0

    @property
    def message(self) -> str:
        """The note in sentences."""
        name = self.columns[0]
        whole = ", and splits and folds keep each whole" if self.is_kept_whole else ""
        sentences = [f"{name} repeats, so it is taken as the cluster: errors and tests allow for it{whole}."]
        if self.lone_rows:
            sentences.append(f"It is missing in {counted(self.lone_rows, 'row')}, each taken as a cluster.")
        sentences.append(f"If the rows are independent, give {option('cluster', False)}.")
        return " ".join(sentences)


class UnmodelledIdentifierNote(Note, frozen=True, kw_only=True, tag="unmodelled_identifier"):
    """An identifier repeats, but a mixed or a conditional model allows only for its own `groups`."""

    kind = "unmodelled_identifier"
    groups: tuple[str, ...]
    is_mixed: bool

    @property
    def message(self) -> str:
        """The note in sentences."""
        name = self.columns[0]
        remedy = f"Add (1 | {name}) to the formula."
        if not self.is_mixed:
            remedy = f"Keep one row of each, or fit a mixed model with (1 | {name})."
        return (
            f"{name} repeats, but this model allows only for {listed(self.groups)}. If rows of one {name} "
            f"are alike, its errors and p-values are too small. {remedy} If they are independent, give "
            f"{option('cluster', False)}."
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
