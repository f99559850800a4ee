"""TRANSITIONAL."""

from oddsmith.formula.terms.kinds import SavedVariable

Variable = SavedVariable
