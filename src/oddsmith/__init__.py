"""Logistic regression, from a table to a decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from oddsmith.base.errors import DataError as DataError
    from oddsmith.base.errors import FitError as FitError
    from oddsmith.base.errors import FormulaError as FormulaError
    from oddsmith.base.errors import LimitError as LimitError
    from oddsmith.base.errors import ModelFileError as ModelFileError
    from oddsmith.base.errors import OddsmithError as OddsmithError
    from oddsmith.base.errors import RuleError as RuleError
    from oddsmith.base.notes import Note as Note
    from oddsmith.data.images import images as images
    from oddsmith.data.splits import Split as Split
    from oddsmith.decision.choice import Choice as Choice
    from oddsmith.decision.recalibration import Recalibration as Recalibration
    from oddsmith.decision.scores import Scores as Scores
    from oddsmith.decision.scores import scores as scores
    from oddsmith.engine.whole_tables import describe as describe
    from oddsmith.engine.whole_tables import read as read
    from oddsmith.model.comparing import compare as compare
    from oddsmith.model.file import load as load
    from oddsmith.model.fitting import fit as fit
    from oddsmith.model.model import Model as Model
    from oddsmith.model.path_fitting import path as path
    from oddsmith.model.paths import PenaltyPath as PenaltyPath
    from oddsmith.model.screening import screen as screen
    from oddsmith.present.worksheet.page import worksheet as worksheet
    from oddsmith.solve.penalties import ElasticNet as ElasticNet
    from oddsmith.solve.penalties import Lasso as Lasso
    from oddsmith.solve.penalties import Ridge as Ridge

__version__ = "0.3.0"

# Names load on first use, so that a command pays only for the libraries on its own path.
_HOMES = {
    "Choice": "decision.choice",
    "DataError": "base.errors",
    "ElasticNet": "solve.penalties",
    "FitError": "base.errors",
    "FormulaError": "base.errors",
    "Lasso": "solve.penalties",
    "LimitError": "base.errors",
    "Model": "model.model",
    "ModelFileError": "base.errors",
    "Note": "base.notes",
    "OddsmithError": "base.errors",
    "PenaltyPath": "model.paths",
    "Recalibration": "decision.recalibration",
    "Ridge": "solve.penalties",
    "RuleError": "base.errors",
    "Scores": "decision.scores",
    "Split": "data.splits",
    "compare": "model.comparing",
    "describe": "engine.whole_tables",
    "fit": "model.fitting",
    "images": "data.images",
    "load": "model.file",
    "path": "model.path_fitting",
    "read": "engine.whole_tables",
    "scores": "decision.scores",
    "screen": "model.screening",
    "worksheet": "present.worksheet.page",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
