"""A model as an ONNX graph of plain float64 operators. Every number is a double, with NaN for null."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from oddsmith.base.errors import DataError, import_extra
from oddsmith.base.graph import INPUTS, Grid, Node, Pieces, ScoringGraph
from oddsmith.base.version import __version__
from oddsmith.columns.levels import value_name
from oddsmith.columns.spellings import NO_BREAK_SPACES, PLAIN_SPACES, number_name
from oddsmith.export.readings import ColumnInput, LevelLookup, WrittenNumber, places_of, spellings_of

_OPSETS = {"": 13, "ai.onnx.ml": 2}
# The graph's operations that are one of ONNX's.
_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "^": "Pow",
    "sum": "Add",
    "max": "Max",
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "==": "Equal",
    "and": "And",
    "or": "Or",
    "null": "IsNaN",
    "abs": "Abs",
    "exp": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
}
_USAGE = (
    "Scores rows with a fitted model. Each input holds one value for each row: a double (NaN if missing; "
    'days since 1970 for a date), a string for a level ("" if missing), or a row of doubles for a group. '
    'A row that can\'t be scored gets NaN for its probabilities and "" for its decision.'
)


def write(graph: ScoringGraph) -> Any:
    """The ModelProto."""
    return _OnnxBuilder(graph).model()


class _OnnxBuilder:
    """Adds ONNX's nodes for each of the graph's. A tensor is known by its name, which each method returns."""

    def __init__(self, graph: ScoringGraph) -> None:
        self._onnx = import_extra("onnx", "export")
        self._graph = graph
        self._types = self._onnx.TensorProto
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: dict[str, Any] = {}
        self._as_given: dict[ColumnInput, str] = {}
        nodes = graph.nodes()
        columns = [node.data.column for node in nodes if node.operation in INPUTS]
        self._prefix = "step_"  # No tensor of ours may have a column's name.
        while any(column.startswith(self._prefix) for column in columns):
            self._prefix += "_"
        builders = self._builders()
        self._tensors: dict[Node, str] = {}
        for node in nodes:
            add = self._add_operator if node.operation in _OPERATORS else builders[node.operation]
            self._tensors[node] = add(node, *(self._tensors[argument] for argument in node.arguments))

    def _builders(self) -> dict[str, Callable[..., str]]:
        """The operations that take more than one of ONNX's."""
        return {
            "constant": self._add_constant,
            "number": self._add_number,
            "date": self._add_number,
            "blank": self._add_blank,
            "group": self._add_group,
            "level": self._add_level,
            "dot": self._add_dot,
            "pick": self._add_pick,
            "label": self._add_label,
            "cell": self._add_cell,
            "search": self._add_search,
            "find": self._add_find,
            "floor": self._add_floor,
            "interpolate": self._add_interpolate,
            "steps": self._add_steps,
            "grid": self._add_grid,
            "case": self._add_case,
            "refusal": self._add_refusal,
            "finite": self._add_finite,
            "sigmoid": self._add_sigmoid,
            "log1p": self._add_log1p,
            "log2": self._add_log2,
            "log10": self._add_log10,
        }

    def model(self) -> Any:
        """The ModelProto, with an output for each of the graph's."""
        if not self._inputs:
            raise DataError(
                "This model reads no column, and an ONNX graph can't count rows without one. "
                "Add a predictor, or export to sql, python or javascript."
            )
        helper = self._onnx.helper
        outputs = []
        for name, node in self._graph.outputs.items():
            self._nodes.append(helper.make_node("Identity", [self._tensors[node]], [name]))
            kind = self._types.STRING if node.operation == "label" else self._types.DOUBLE
            outputs.append(helper.make_tensor_value_info(name, kind, ["rows"]))
        inputs = list(self._inputs.values())
        return helper.make_model(
            helper.make_graph(self._nodes, "oddsmith", inputs, outputs, self._constants),
            ir_version=7,
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            producer_name="oddsmith",
            producer_version=__version__,
            doc_string="\n".join([_USAGE, *self._graph.about]),
        )

    def _add_operator(self, node: Node, *arguments: str) -> str:
        operator = _OPERATORS[node.operation]
        if operator == "Add" and any(map(_is_tiny_constant, node.arguments)):
            operator = "Sum"
        if len(arguments) == 1:
            return self._apply(operator, *arguments)
        return reduce(lambda left, right: self._apply(operator, left, right), arguments)

    def _fresh_name(self) -> str:
        return f"{self._prefix}{len(self._nodes) + len(self._constants)}"

    def _constant(self, value: Any, dtype: Any = np.float64) -> str:
        self._constants.append(self._onnx.numpy_helper.from_array(np.array(value, dtype), self._fresh_name()))
        return str(self._constants[-1].name)

    def _apply(self, operator: str, *operands: str | float, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        self._nodes.append(self._onnx.helper.make_node(operator, inputs, [self._fresh_name()], **attributes))
        return str(self._nodes[-1].output[0])

    def _input(self, column: str, kind: int, *shape: int) -> str:
        """An input has its column's name, unless an output or another reading of that column has it."""
        while column in self._inputs or column in self._graph.outputs or not column:
            column += "_input"
        self._inputs[column] = self._onnx.helper.make_tensor_value_info(column, kind, ["rows", *shape])
        return column

    def _add_constant(self, node: Node) -> str:
        return self._constant(node.data)

    def _add_number(self, node: Node) -> str:
        given: ColumnInput = node.data
        value = self._input(given.column, self._types.DOUBLE)
        self._as_given[given] = value
        if not (isinstance(given.written, WrittenNumber) and given.written.least_plain):
            return value
        # A small number in a column of percents may be a fraction.
        is_small = self._apply("Less", value, given.written.least_plain)
        is_doubtful = self._apply("And", self._apply("Greater", value, 0), is_small)
        return self._apply("Where", is_doubtful, math.nan, value)

    def _add_blank(self, node: Node, value: str) -> str:
        return self._apply("IsNaN", self._as_given[node.data])

    def _add_group(self, node: Node) -> str:
        return self._input(node.data.column, self._types.DOUBLE, node.data.width)

    def _add_level(self, node: Node) -> str:
        levels: LevelLookup = node.data
        count = len(levels.matcher.levels)
        places = _spellings(levels)
        if levels.new is not None and not levels.blank_is_new:
            blanks = [text for word in levels.blanks for text in spellings_of(word)]
            places = dict.fromkeys([*blanks, "NaN"], count) | places
        text = self._input(levels.column, self._types.STRING)
        found = self._apply(
            "LabelEncoder",
            text,
            domain="ai.onnx.ml",
            keys_strings=list(places),
            values_int64s=list(places.values()),
            default_int64=-1,
        )
        unseen = math.nan if levels.new is None else levels.new
        return self._apply("Gather", self._constant([*range(count), math.nan, unseen]), found)

    def _add_dot(self, node: Node, group: str) -> str:
        slopes, *centres = node.data
        if centres:
            group = self._apply("Sub", group, self._constant(centres[0].values))
        return self._apply("MatMul", group, self._constant(slopes.values))

    def _index(self, place: str) -> str:
        """Null becomes -1, which Gather takes for a table's last entry."""
        known = self._apply("Where", self._apply("IsNaN", place), -1, place)
        return self._apply("Cast", known, to=self._types.INT64)

    def _add_pick(self, node: Node, place: str) -> str:
        return self._apply("Gather", self._constant([*node.data.values, math.nan]), self._index(place))

    def _add_label(self, node: Node, place: str) -> str:
        labels = self._constant([*map(value_name, node.data), ""], object)
        return self._apply("Gather", labels, self._index(place))

    def _add_cell(self, node: Node, row: str, column: str) -> str:
        return self._apply("Add", self._apply("Mul", row, node.data), column)

    def _add_search(self, node: Node, value: str) -> str:
        return self._passed(node.data.values, value)

    def _passed(self, knots: Sequence[float], value: str, test: str = "GreaterOrEqual") -> str:
        """How many of the knots the value has reached."""
        across = self._constant([1], np.int64)
        passed = self._apply(test, self._apply("Unsqueeze", value, across), self._constant(knots))
        ones = self._apply("Cast", passed, to=self._types.DOUBLE)
        return self._apply("ReduceSum", ones, across, keepdims=0)

    def _add_floor(self, node: Node, value: str) -> str:
        """ONNX Runtime has long had Round for doubles, but not Floor."""
        nearest = self._apply("Round", value)
        return self._apply(
            "Where", self._apply("Greater", nearest, value), self._apply("Sub", nearest, 1), nearest
        )

    def _add_steps(self, node: Node, value: str) -> str:
        pieces: Pieces = node.data
        place = self._passed(
            [-math.inf, *pieces.knots], value, "Greater" if pieces.right else "GreaterOrEqual"
        )
        found = self._apply("Gather", self._constant([pieces.values[0], *pieces.values]), self._index(place))
        return self._apply("Where", self._apply("IsNaN", value), math.nan, found)

    def _add_interpolate(self, node: Node, value: str) -> str:
        knots = node.data.knots
        values = node.data.values
        slopes = [*np.diff(values) / np.diff(knots), 0.0]
        value = self._apply("Where", self._apply("Less", value, knots[0]), knots[0], value)
        value = self._apply("Where", self._apply("Greater", value, knots[-1]), knots[-1], value)
        place = self._index(self._apply("Sub", self._passed(knots, value), 1))
        knot, start, slope = (
            self._apply("Gather", self._constant(each), place) for each in (knots, values, slopes)
        )
        return self._apply("Add", start, self._apply("Mul", slope, self._apply("Sub", value, knot)))

    def _add_grid(self, node: Node, row: str, column: str) -> str:
        """The table gets a further row and column of zeros, which never have any weight."""
        grid: Grid = node.data
        padded = np.pad(np.reshape(grid.values, (-1, grid.width)), (0, 1)).ravel()
        table = self._constant(padded)
        top, left = (self._add_floor(node, place) for place in (row, column))
        corner = self._index(self._apply("Add", self._apply("Mul", top, grid.width + 1), left))
        corners = [
            self._apply("Gather", table, self._apply("Add", corner, self._constant(shift, np.int64)))
            for shift in (0, 1, grid.width + 1, grid.width + 2)
        ]
        across = self._apply("Sub", column, left)
        above = self._between(corners[0], corners[1], across)
        below = self._between(corners[2], corners[3], across)
        return self._between(above, below, self._apply("Sub", row, top))

    def _between(self, start: str, end: str, share: str) -> str:
        return self._apply("Add", start, self._apply("Mul", share, self._apply("Sub", end, start)))

    def _add_find(self, node: Node, value: str) -> str:
        keys = list(map(int, node.data.values))
        found = self._apply(
            "LabelEncoder",
            self._index(value),
            domain="ai.onnx.ml",
            keys_int64s=keys,
            values_int64s=list(range(len(keys))),
            default_int64=len(keys),
        )
        return self._apply("Cast", found, to=self._types.DOUBLE)

    def _add_case(self, node: Node, *parts: str) -> str:
        result = parts[-1]
        for condition, value in zip(parts[-3::-2], parts[-2::-2], strict=True):
            result = self._apply("Where", condition, value, result)
        return result

    def _add_refusal(self, node: Node) -> str:
        return self._constant(math.nan)

    def _add_finite(self, node: Node, value: str) -> str:
        return self._apply("Where", self._apply("Less", self._apply("Abs", value), math.inf), value, math.nan)

    def _add_sigmoid(self, node: Node, value: str) -> str:
        return self._apply("Div", 1, self._apply("Add", 1, self._apply("Exp", self._apply("Neg", value))))

    def _add_log1p(self, node: Node, value: str) -> str:
        return self._apply("Log", self._apply("Add", 1, value))

    def _add_log2(self, node: Node, value: str) -> str:
        return self._apply("Div", self._apply("Log", value), math.log(2))

    def _add_log10(self, node: Node, value: str) -> str:
        return self._apply("Div", self._apply("Log", value), math.log(10))


def _is_tiny_constant(node: Node) -> bool:
    """ONNX Runtime drops an Add whose constant would be zero in single precision, but never a Sum."""
    return node.is_nonzero_constant and abs(node.data) < 1e-37


def _spellings(levels: LevelLookup) -> dict[str, int]:
    """ONNX can't trim or fold text, so each likely spelling is a key."""
    numbers = [text for number in levels.numbers for text in (number_name(number), repr(number))]
    names = [name.translate(PLAIN_SPACES) for name in (*levels.matcher.known, *levels.exact)]
    names += [text for key in levels.folded for text in spellings_of(key)]
    spaced = [text for name in names for text in _spacings(name)]
    return places_of(levels.matcher, [*levels.matcher.known, *levels.exact, *numbers, *spaced, "NaN"])


def _spacings(text: str) -> list[str]:
    """The text as it is, and with a no-break space for every space or for one of the first few."""
    gaps = [place for place, letter in enumerate(text) if letter == " "][:6]
    single = [text[:gap] + space + text[gap + 1 :] for gap in gaps for space in NO_BREAK_SPACES]
    return [text, *single, *(text.replace(" ", space) for space in NO_BREAK_SPACES)]
