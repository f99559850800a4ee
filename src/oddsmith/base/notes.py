"""Things about a result that its user must know."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """One such thing: `kind` is for programs, `message` for people."""

    kind: str
    columns: tuple[str, ...]
    message: str

    def __str__(self) -> str:
        return self.message
