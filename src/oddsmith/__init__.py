"""Logistic regression, from a table to a decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddsmith.base.errors import OddsmithError as OddsmithError
    from oddsmith.base.notes import Note as Note

__version__ = "0.1.0"

# Names load on first use, so that a command pays only for the libraries on its own path.
_HOMES = {
    "Note": "base.notes",
    "OddsmithError": "base.errors",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
