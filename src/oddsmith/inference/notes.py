"""Notes on standard errors that follow a design."""

from oddsmith.base.words import listed, option
from oddsmith.notes.note import Note


class PlainSandwichNote(Note, frozen=True, kw_only=True, tag="plain_sandwich"):
    """A model has too many `coefficients` for its clustered errors to be bias-reduced."""

    kind = "clustered_errors"
    coefficients: int

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"With {self.coefficients:,} coefficients, bias-reduced (CR2) errors would be slow. These are "
            "the plain clustered ones, raised where they are smaller than for independent rows. They may "
            "still be too small for a term that varies in only a few clusters."
        )


class RaisedErrorsNote(Note, frozen=True, kw_only=True, tag="raised_errors"):
    """A design's errors were raised to the model's own, because the estimates are shrunk."""

    kind = "clustered_errors"

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            "Errors that follow the design are too small for estimates that were shrunk. So wherever they "
            "were smaller than for independent rows, they have been raised to that. The tests are Wald's, "
            "and approximate."
        )


class OneClusterNote(Note, frozen=True, kw_only=True, tag="one_cluster"):
    """Some coefficients of the terms in `columns` are settled by one cluster each."""

    kind = "clustered_errors"

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"Some estimates of {listed(self.columns)} rest on a single cluster, so nothing shows how they "
            "would vary between clusters. They have no test or interval, and their errors take that "
            "cluster's rows as independent. Merge such levels or, if the rows are independent, fit with "
            f"{option('cluster', False)}."
        )
