"""Which of a model's notes must be read before its answer."""

from oddsmith.model.model import Model
from oddsmith.notes.note import Note


def urgent_notes(model: Model) -> list[Note]:
    """A likely leak, and then separation that changed the method for every term.

    Separation that costs only some levels leaves a fit by maximum likelihood, and is an ordinary note.
    """
    kinds = ["leak"] if model.method == "mle" else ["leak", "separation"]
    return [note for kind in kinds for note in model.notes if note.kind == kind]
