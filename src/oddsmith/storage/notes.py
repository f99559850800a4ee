"""The kinds of note that a model file can hold."""

from collections.abc import Iterator
from functools import reduce
from importlib import import_module
from operator import or_
from pathlib import Path
from typing import TYPE_CHECKING

from oddsmith.notes.note import Note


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


def _subclasses(base: type[Note]) -> Iterator[type[Note]]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


_ROOT = Path(__file__).parent.parent
for _path in _ROOT.rglob("*notes.py"):
    _parts = _path.relative_to(_ROOT).with_suffix("").parts
    if _parts[0] not in ("present", "cli", "storage", "api", "export"):
        import_module(".".join(("oddsmith", *_parts)))

if TYPE_CHECKING:
    AnyNote = Note
else:
    # The decoder picks a note's class by its tag, from a union of them all.
    AnyNote = reduce(or_, _subclasses(Note))
