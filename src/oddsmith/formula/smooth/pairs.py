"""A pair: a coarse table over two of a model's variables, which adds to their own terms."""

from collections.abc import Mapping

from msgspec import Struct

from oddsmith.base.errors import LimitError
from oddsmith.base.records import replace
from oddsmith.formula.smooth.axes import Axis, KnotAxis, LevelAxis
from oddsmith.formula.smooth.curve import Smooth
from oddsmith.formula.smooth.knots import thinned
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number

PAIR_KNOTS = 8
PAIR_LEVELS = 16
# A pair that the formula names is likely to matter, so its table is finer.
NAMED_PAIR_KNOTS = 12
NAMED_PAIR_LEVELS = 30
MOST_PAIR_LEVELS = 50


class Side(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One `variable` of a pair: some of a curve's `knots`, or the places of some of a factor's `levels`."""

    variable: str
    knots: tuple[float, ...] = ()
    levels: tuple[int, ...] = ()

    @classmethod
    def of(cls, variable: Variable, knots: int = PAIR_KNOTS, levels: int = PAIR_LEVELS) -> "Side":
        """With at most so many knots, or of a shrunk factor's commonest levels."""
        if isinstance(variable, Factor):
            chosen = variable.shrunk[:levels] or range(len(variable.levels))
            if len(chosen) > MOST_PAIR_LEVELS:
                raise LimitError(
                    f"{variable.name} has {len(chosen):,} levels, and the limit in a pair is "
                    f"{MOST_PAIR_LEVELS}. Write s({variable.formula_text}) for its own term: the pair then "
                    "takes its commonest levels."
                )
            return cls(variable.name, levels=tuple(sorted(chosen)))
        assert isinstance(variable, Number)
        assert isinstance(variable.curve, Smooth)
        return cls(variable.name, knots=thinned(variable.curve.knots, knots))

    def axis(self, variable: Variable) -> Axis:
        """Its axis of the table."""
        if isinstance(variable, Factor):
            return LevelAxis(variable, self.levels)
        assert isinstance(variable, Number)
        assert isinstance(variable.curve, Smooth)
        return KnotAxis(variable, replace(variable.curve, knots=self.knots))

    def is_sound(self, variable: Variable | None) -> bool:
        """Whether a fit could have produced it. A model file may have been edited."""
        if isinstance(variable, Factor):
            known = sorted(set(self.levels).intersection(range(len(variable.levels))))
            return 0 < len(known) <= MOST_PAIR_LEVELS and list(self.levels) == known and not self.knots
        if not isinstance(variable, Number) or not isinstance(variable.curve, Smooth):
            return False
        is_wide_enough = len(self.knots) >= min(variable.curve.width, 2)
        known_knots = sorted(set(self.knots).intersection(variable.curve.knots))
        return is_wide_enough and list(self.knots) == known_knots and can_pair(variable) and not self.levels


class Pair(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Its fields are those of the model file. `searched` says that `pairs()` found it."""

    first: Side
    second: Side
    searched: bool = False

    def axes(self, variables: Mapping[str, Variable]) -> tuple[Axis, ...]:
        """Its two axes, given the model's variables by name."""
        return tuple(side.axis(variables[side.variable]) for side in (self.first, self.second))

    def is_sound(self, variables: Mapping[str, Variable]) -> bool:
        """Whether a fit could have produced it."""
        sides = (self.first, self.second)
        are_sound = all(side.is_sound(variables.get(side.variable)) for side in sides)
        return are_sound and self.first.variable != self.second.variable


def main_axis(variable: Variable) -> Axis | None:
    """The axis of a variable's own term, if that is penalised."""
    if isinstance(variable, Number) and isinstance(variable.curve, Smooth):
        return KnotAxis(variable, variable.curve)
    if isinstance(variable, Factor) and variable.shrunk:
        return LevelAxis(variable, tuple(range(len(variable.levels))))
    return None


def can_pair(variable: Variable) -> bool:
    """Whether the search may use it. A pair could undo a curve's being monotone."""
    axis = main_axis(variable)
    return axis is not None and not (isinstance(axis, KnotAxis) and axis.curve.monotone)


def subject_of(variable: Variable) -> str:
    """What a variable is called inside `s()`: age, log(age), or for a cycle `week of opened`."""
    if not isinstance(variable, Number):
        return variable.formula_text
    inside = variable.name.removeprefix("s(").removesuffix(")")
    assert isinstance(variable.curve, Smooth)
    if variable.curve.period is None:
        return inside
    argument, _, cycle = inside.rpartition(", cycle=")
    return f"""{cycle.strip('"')} cycle of {argument}"""
