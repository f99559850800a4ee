"""The note on binned columns that a model doesn't use."""

import numpy as np

from oddsmith.base.words import listed
from oddsmith.formula.encoding import Encoding
from oddsmith.notes.note import Note


class UnusedBinsNote(Note, frozen=True, kw_only=True, tag="unused_bins"):
    """Of these columns, the `redundant` had bins that differ in risk, and the others had none."""

    kind = "unused_bins"
    redundant: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """The note in sentences."""
        texts = []
        if level := [name for name in self.columns if name not in self.redundant]:
            texts.append(
                f"Left out, since no bins of the size and shape allowed differ in risk: {listed(level)}."
            )
        if self.redundant:
            texts.append(
                f"Left out, since other terms account for the risk in their bins: {listed(self.redundant)}."
            )
        return " ".join(texts)


def bins_notes(encoding: Encoding) -> list[Note]:
    """The note, if any search came to nothing."""
    unused = [variable for variable in encoding.searched_bins if not any(variable.binning.scores)]
    if not unused:
        return []
    redundant = [each.name for each in unused if np.count_nonzero(each.binning.counts[:-1]) > 1]
    return [UnusedBinsNote(columns=tuple(each.name for each in unused), redundant=tuple(redundant))]
