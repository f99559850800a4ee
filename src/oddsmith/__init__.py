"""Logistic regression, from a table to a decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith.base.version import __version__ as __version__

if TYPE_CHECKING:
    from oddsmith.api.characteristics import characteristics as characteristics
    from oddsmith.api.compare import compare as compare
    from oddsmith.api.fit import fit as fit
    from oddsmith.api.model import Model as Model
    from oddsmith.api.model import load as load
    from oddsmith.api.monitor import Monitor as Monitor
    from oddsmith.api.path import path as path
    from oddsmith.api.scores import Scores as Scores
    from oddsmith.api.scores import scores as scores
    from oddsmith.api.screen import screen as screen
    from oddsmith.api.tables import describe as describe
    from oddsmith.api.tables import read as read
    from oddsmith.base.errors import DataError as DataError
    from oddsmith.base.errors import FitError as FitError
    from oddsmith.base.errors import FormulaError as FormulaError
    from oddsmith.base.errors import LimitError as LimitError
    from oddsmith.base.errors import ModelFileError as ModelFileError
    from oddsmith.base.errors import OddsmithError as OddsmithError
    from oddsmith.base.errors import RuleError as RuleError
    from oddsmith.decision.recalibration import Recalibration as Recalibration
    from oddsmith.decision.rules.choice import Choice as Choice
    from oddsmith.io.images.table import images as images
    from oddsmith.model.paths import PenaltyPath as PenaltyPath
    from oddsmith.notes.note import Note as Note
    from oddsmith.present.worksheet.page import worksheet as worksheet
    from oddsmith.sampling.declarations import Frequency as Frequency
    from oddsmith.sampling.declarations import Sampling as Sampling
    from oddsmith.sampling.impute import Impute as Impute
    from oddsmith.sampling.splits import Split as Split
    from oddsmith.solve.penalised.penalties import ElasticNet as ElasticNet
    from oddsmith.solve.penalised.penalties import Lasso as Lasso
    from oddsmith.solve.penalised.penalties import Ridge as Ridge


# Names load on first use, so that a command pays only for the libraries on its own path.
_HOMES = {
    "Choice": "decision.rules.choice",
    "DataError": "base.errors",
    "ElasticNet": "solve.penalised.penalties",
    "FitError": "base.errors",
    "FormulaError": "base.errors",
    "Frequency": "sampling.declarations",
    "Impute": "sampling.impute",
    "Lasso": "solve.penalised.penalties",
    "LimitError": "base.errors",
    "Model": "api.model",
    "ModelFileError": "base.errors",
    "Note": "notes.note",
    "OddsmithError": "base.errors",
    "PenaltyPath": "model.paths",
    "Recalibration": "decision.recalibration",
    "Ridge": "solve.penalised.penalties",
    "RuleError": "base.errors",
    "Sampling": "sampling.declarations",
    "Monitor": "api.monitor",
    "Scores": "api.scores",
    "Split": "sampling.splits",
    "characteristics": "api.characteristics",
    "compare": "api.compare",
    "describe": "api.tables",
    "fit": "api.fit",
    "images": "io.images.table",
    "load": "api.model",
    "path": "api.path",
    "read": "api.tables",
    "scores": "api.scores",
    "screen": "api.screen",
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
