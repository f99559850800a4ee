"""The part of an export's graph for curves, shrunk factors and pairs: a look-up in a table for each."""

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Node, apply, case, grid, interpolate, pick, steps
from oddsmith.export.inputs import RowInputs
from oddsmith.formula.encoding import Term
from oddsmith.formula.smooth.axes import Axis, KnotAxis, LevelAxis, ValueAxis
from oddsmith.formula.smooth.curve import Smooth
from oddsmith.formula.terms.number import Number


class SmoothTermGraph:
    """Follows `SmoothTerm.slots`. A variable is read once, however many terms and equations use it."""

    def __init__(self, inputs: RowInputs) -> None:
        self._inputs = inputs
        self._positions: dict[str, tuple[Node, Node | None]] = {}
        self._places: dict[Axis, Node] = {}

    def effect(self, term: Term, coefficients: Floats, name: str) -> Node:
        """What the term adds to a linear predictor. `name` is for its step and its table."""
        if len(term.axes) == 2:
            return self._pair(term, coefficients, name).named(f"effect {name}")
        (axis,) = term.axes
        if isinstance(axis, KnotAxis):
            return self._along_knots(axis, coefficients, name).named(f"effect {name}")
        if isinstance(axis, ValueAxis):
            return self._at_values(axis, coefficients, name).named(f"effect {name}")
        by_level = np.append(coefficients, 0.0)[axis.level_columns]
        remarks = [*axis.variable.levels, "any other"]
        return pick(f"effects {name}", by_level, self._level(axis), remarks).named(f"effect {name}")

    def _pair(self, term: Term, coefficients: Floats, name: str) -> Node:
        """An axis of levels gets a last row of zeros, for those that have no column."""
        table = coefficients.reshape(term.widths, order="F")
        table = np.pad(table, [(0, int(isinstance(axis, LevelAxis))) for axis in term.axes])
        return grid(name, table, *map(self._place, term.axes))

    def _place(self, axis: Axis) -> Node:
        """The row's column on a side of a pair, with a fraction where it lies between knots."""
        if axis not in self._places:
            step = f"side {len(self._places) + 1}"
            name = f"{step} {axis.variable.name}"
            if isinstance(axis, KnotAxis):
                place = self._along_knots(axis, np.arange(float(axis.width)), name)
            else:
                assert isinstance(axis, LevelAxis)
                place = pick(f"places {name}", axis.level_columns % (axis.width + 1), self._level(axis))
            self._places[axis] = place.named(step)
        return self._places[axis]

    def _along_knots(self, axis: KnotAxis, heights: Floats, name: str) -> Node:
        """Interpolate in a height for each of the axis's columns."""
        position, flag = self._position(axis.variable)
        height = interpolate(name, axis.curve.knots, heights[: axis.curve.width], position)
        return height if flag is None else case([(apply("==", flag, 1), float(heights[-1]))], height)

    def _at_values(self, axis: ValueAxis, effects: Floats, name: str) -> Node:
        """A narrow step for each value, and zero between them."""
        number = axis.variable
        position, _ = self._position(number)
        heights = np.zeros(len(axis.edges) + 1)
        heights[1::2] = effects
        effect = steps(name, axis.edges, heights, position)
        return case([(self._inputs.is_missing(number.expression), 0)], effect) if number.filled else effect

    def _position(self, number: Number) -> tuple[Node, Node | None]:
        """Its value on the scale of its knots, and its flag for missing if it has one."""
        assert isinstance(number.curve, Smooth)
        if number.name not in self._positions:
            value, flag = number.filled_nodes(self._inputs)
            # Infinity, such as log(0), would pass for a value beyond the last knot.
            position = number.curve.position_node(apply("finite", value))
            # SQL repeats the name twice for every knot, so it is short.
            position = position.named(f"x{len(self._positions) + 1}")
            self._positions[number.name] = position, flag
        return self._positions[number.name]

    def _level(self, axis: LevelAxis) -> Node:
        (level,) = axis.variable.nodes(self._inputs)
        return level
