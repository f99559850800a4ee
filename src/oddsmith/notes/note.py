"""Things about a result that its user must know."""

import re
from dataclasses import dataclass

from oddsmith.base.frozen import replace

_QUOTED_CELLS = {
    "unreadable_values": (r"can't be read: .*\. That", "can't be read. That"),
    "units": (r"without the unit in .*", "without its unit."),
    "layout": (r'^The row ".*" at the end', "A row at the end"),
}


@dataclass(frozen=True)
class Note:
    """One such thing: `kind` is for programs, `message` for people."""

    kind: str
    columns: tuple[str, ...]
    message: str

    def __str__(self) -> str:
        return self.message

    def without_cells(self) -> "Note":
        """For a file that is passed around, and must hold nothing of single rows."""
        if self.kind not in _QUOTED_CELLS:
            return self
        pattern, instead = _QUOTED_CELLS[self.kind]
        return replace(self, message=re.sub(pattern, instead, self.message, flags=re.DOTALL))
