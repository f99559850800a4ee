"""The notes on a survey's standard errors."""

from typing import ClassVar

from oddsmith.notes.note import Note


class UnevenWeightsNote(Note, frozen=True, kw_only=True, tag="uneven_weights"):
    """A few heavy rows or clusters make most of the variance, as if there were only so many `units`.

    is_allowed_for: whether the degrees of freedom were cut to that number.
    """

    kind: ClassVar[str] = "uneven_weights"
    units: float
    is_allowed_for: bool

    @property
    def message(self) -> str:
        """How few they are, and what that does to the tests."""
        found = f"The weights are so uneven that the standard errors rest on about {self.units:.0f} heavy"
        if self.is_allowed_for:
            return f"{found} rows, so tests have at most that many degrees of freedom."
        return (
            f"{found} clusters. Tests keep the design's usual degrees of freedom, so p-values may be too "
            "small. Consider trimming the largest weights."
        )


class OneStepReplicatesNote(Note, frozen=True, kw_only=True, tag="one_step_replicates"):
    """The replicates weren't fitted in full."""

    kind: ClassVar[str] = "one_step_replicates"

    @property
    def message(self) -> str:
        """Why, and what was done instead."""
        return (
            "Some sets of replicate weights have no maximum-likelihood fit, as when one drops a rare level. "
            "The standard errors come from one Newton step under each set instead."
        )
