"""The errors that users see. Each message gives the thing, the value found and the next step."""

from importlib import import_module
from types import ModuleType


class OddsmithError(Exception):
    """The base of every error that oddsmith raises on purpose."""


class DataError(OddsmithError, ValueError):
    """A file, column or argument can't be used as given."""


class FormulaError(OddsmithError, ValueError):
    """A formula can't be read, or doesn't suit the table."""


class FitError(OddsmithError):
    """No estimate was reached, or a statistic doesn't apply to this fit."""


class RuleError(OddsmithError, ValueError):
    """A threshold rule can't be read or can't be met."""


class ModelFileError(OddsmithError, ValueError):
    """A model file is damaged, or comes from a newer version."""


class LimitError(OddsmithError, ValueError):
    """The input is past one of the limits in docs/limits.md."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise OddsmithError(
            f"This needs {module}, which is not installed. "
            f'In the oddsmith folder, run: pip install ".[{extra}]"'
        ) from error
