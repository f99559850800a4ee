"""The part of an export's graph that runs from a row's variables to the model's linear predictors."""

from functools import reduce
from itertools import chain, product
from operator import mul

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.graph import Complaint, Constants, Node, Operand, Ranking, apply, case, combine, pick
from oddsmith.base.records import cached_property
from oddsmith.export.inputs import RowInputs
from oddsmith.export.random_effects import RandomEffectGraph, TermNodes
from oddsmith.export.smooth_terms import SmoothTermGraph
from oddsmith.formula.encoding import RandomTerm, Term
from oddsmith.formula.terms.interface import Variable
from oddsmith.inference.effects.reasons import Members, Reasons
from oddsmith.inference.equations import Equations
from oddsmith.inference.estimability import Check
from oddsmith.model.undetermined import MOST_NAMED, complaint


class LinearPredictorGraph:
    """Follows `Equations.linear_predictors`. With `flat`, each member of a group is an input of its own."""

    def __init__(self, equations: Equations, flat: bool) -> None:
        self._equations = equations
        self._encoding = equations.encoding
        self._inputs = RowInputs(equations.encoding, flat)
        self._variables: dict[str, list[Node]] = {}
        self._smooth = SmoothTermGraph(self._inputs)
        self._term_nodes: dict[int, list[Node]] = {}
        self._offsets: list[Node] = []
        self._shifts: list[tuple[str, Node]] = []

    def _nodes_of(self, variable: Variable) -> list[Node]:
        if variable.name not in self._variables:
            self._variables[variable.name] = variable.nodes(self._inputs)
        return self._variables[variable.name]

    def nodes(self, names: list[str]) -> list[Node]:
        """A linear predictor for each equation, whose steps are called by these names."""
        equations = self._equations
        offsets = self._offsets
        if self._encoding.offset is not None:
            offsets.append(self._inputs.value(self._encoding.offset).named("offset"))

        random = self._random_effects()
        if random is not None:
            self._shifts = list(zip(random.shift_groupings, random.shifts, strict=True))
        shared = None
        if equations.family.shares_slopes:
            parts = [*self._terms(equations.coefficients[0], ""), *offsets]
            shared = [combine("sum", parts or [0]).named("shared sum")]
        predictors = []
        for name, coefficients in zip(names, equations.coefficients, strict=True):
            parts = shared or [*self._terms(coefficients, name), *offsets]
            shifts = [] if random is None else random.shifts
            total = combine("sum", [*parts, coefficients[0], *shifts]).named(f"linear {name}")
            if (card := self._encoding.points) is not None:
                total = card.log_odds_node(self.points)
            if random is not None:
                within = apply("finite", total).named(f"within group {name}")
                total = random.averaged(within, equations.family.curve).named(f"averaged {name}")
            scale = "logit" if equations.family.link.is_logit else "linear predictor"
            predictors.append(apply("finite", total).named(f"{scale} {name}"))

        if not equations.estimability.checks:
            return predictors
        determined = combine("sum", [self._determined(check) for check in equations.estimability.checks])
        return [
            (predictor + determined).named(f"determined {name}")
            for predictor, name in zip(predictors, names, strict=True)
        ]

    def reason_nodes(self, reasons: Reasons, linear_predictor: Node) -> dict[str, Node]:
        """Follows `Reasons.table`, with the nodes that the linear predictor has for whole terms."""
        constants = reasons.constants or {"nothing": 0.0}  # A ranking can't be empty.
        addends: dict[str, list[Node]] = {name: [] for name in constants}
        if reasons.members is not None:
            for name, node in zip(reasons.members.names, self._member_nodes(reasons.members), strict=True):
                addends[name].append(node)
        for part in reasons.parts:
            if part.is_whole:
                nodes = self._term_nodes[part.term.columns.start]
            else:
                nodes = self._term(part.term, part.coefficients, reasons.centres(part), "margin")
            for name, weight in part.weights.items():
                addends[name] += nodes if weight == 1 else [weight * node for node in nodes]
        if reasons.offset_name is not None:
            addends[reasons.offset_name] += self._offsets
        for name, shift in self._shifts:
            addends[name].append(shift)

        pushes = [combine("sum", [*addends[name], constants[name]]).named(f"push {name}") for name in addends]
        ranking = apply("ranking", *pushes, data=Ranking(tuple(addends), reasons.count)).named("reasons")
        names = enumerate(reasons.column_names)
        return {name: apply("ranked", ranking, linear_predictor, data=rank) for rank, name in names}

    def _member_nodes(self, members: Members) -> list[Node]:
        (group,) = members.term.variables
        nodes = self._nodes_of(group)
        slopes = self._equations.coefficients[0, members.term.columns].tolist()
        if self._inputs.has_flat_groups:
            return [slopes[place] * nodes[place] for place in members.places]
        return [slopes[place] * apply("member", *nodes, data=place) for place in members.places.tolist()]

    @cached_property
    def points(self) -> Node:
        """A card's total, which is exact in any order, since its parts are whole."""
        return combine("sum", list(self._card.values())).named("total points")

    @cached_property
    def _card(self) -> dict[str, Node]:
        """The points of each binned variable, by name."""
        card = {}
        for each in self._encoding.binned:
            points = each.lookup_node(self._inputs, each.bin_columns()[:, 0], f"card {each.name}")
            card[each.name] = points.named(f"points {each.name}")
        return card

    def _random_effects(self) -> RandomEffectGraph | None:
        random = self._equations.random
        if random is None:
            return None
        terms = [TermNodes(effects, self._random_columns(effects.term)) for effects in random.terms]
        return RandomEffectGraph(terms, self._inputs)

    def _random_columns(self, random_term: RandomTerm) -> list[Operand]:
        """Z. A column with factors is their indicator, times any numbers."""
        columns: list[Operand] = [1] if random_term.intercept else []
        for term in random_term.encoding.terms:
            products = self._products(term)
            if not term.has_factor:
                columns += products
                continue
            cell = self._cell(term)
            for name, unit in zip(term.column_names(), np.eye(term.width), strict=True):
                tables = _by_cell(term, unit)
                place = int(tables.any(axis=1).argmax())
                indicator = pick(f"indicator {name}", tables[place], cell)
                columns.append(indicator * products[place] if products else indicator)
        return columns

    def _terms(self, coefficients: Floats, equation: str) -> list[Node]:
        centres = self._equations.centres
        for term in self._encoding.terms:
            self._term_nodes[term.columns.start] = self._term(term, coefficients, centres, equation)
        return list(chain.from_iterable(self._term_nodes.values()))

    def _term(self, term: Term, coefficients: Floats, centres: Floats, equation: str) -> list[Node]:
        """A product for each column of the term's numbers. Its factors only choose the coefficient."""
        slopes = coefficients[term.columns]
        centres = centres[term.columns]
        name = f"{term.name} {equation}"
        if self._encoding.points is not None:
            return [slopes.item() * (self._card[term.variables[0].name] - centres.item())]
        if term.binned is not None:
            by_bin = (term.binned.bin_columns() - centres) @ slopes
            return [term.binned.lookup_node(self._inputs, by_bin, f"effects {name}").named(f"effect {name}")]
        if term.axes:
            return [self._smooth.effect(term, slopes, name)]
        if term.group is not None and not self._inputs.has_flat_groups:
            tables = [Constants(f"slopes {name}", tuple(slopes.tolist()))]
            if centres.any():
                tables.append(Constants(f"centres {name}", tuple(centres.tolist())))
            return [apply("dot", *self._nodes_of(term.group), data=tables)]

        products = self._products(term)
        if not term.has_factor:
            return [
                slope * (node - centre)
                for node, slope, centre in zip(products, slopes.tolist(), centres.tolist(), strict=True)
            ]
        cell = self._cell(term)
        remarks = [":".join(levels) for levels in product(*(factor.levels for factor in term.factors))]
        chosen = [pick(f"effects {name}", table, cell, remarks) for table in _by_cell(term, slopes)]
        if term.only_factors:
            return chosen
        return [slope * node for slope, node in zip(chosen, products, strict=True)]

    def _products(self, term: Term) -> list[Node]:
        """Each product of a column from every variable but the factors. The first one varies fastest."""
        if term.only_factors:
            return []
        columns = [self._nodes_of(each) for each in term.variables if each not in term.factors]
        return [reduce(mul, parts[::-1]) for parts in product(*columns[::-1])]

    def _cell(self, term: Term) -> Node:
        """The place of the row's combination of levels. The last factor varies fastest."""
        first, *others = term.factors
        (cell,) = self._nodes_of(first)
        for factor in others:
            cell = apply("cell", cell, *self._nodes_of(factor), data=len(factor.levels))
        return cell

    def _determined(self, check: Check) -> Node:
        """Zero for a row that passes this check of estimability, and null for any other."""
        encoding = self._encoding
        name = f"dependency of {' '.join(check.names)}"
        parts = []
        for term in encoding.terms:
            if check.weights[term.columns].any():
                parts += self._term(term, check.weights, np.zeros(encoding.width), name)
        total = combine("sum", [*parts, check.weights[0]]).named(name)

        columns = []
        for each in check.names:
            variable = encoding.variable(each)  # None for a group's member.
            columns += [each] if variable is None else variable.source_columns
        reason = Complaint(tuple(dict.fromkeys(columns))[:MOST_NAMED], complaint(encoding, check))
        passes = apply("<=", apply("abs", total), check.tolerance)
        return case([(passes, 0)], Node("refusal", data=reason)).named("check")


def _by_cell(term: Term, slopes: Floats) -> Floats:
    """A row for each product of numbers, with a slope for every combination of levels, references too."""
    factor_axes = [term.variables.index(factor) for factor in term.factors]
    number_axes = [axis for axis in range(len(term.variables)) if axis not in factor_axes]
    padding = [(0, 0)] * len(term.variables)
    for axis, factor in zip(factor_axes, term.factors, strict=True):
        padding[axis] = (len(factor.levels) - term.widths[axis], 0)  # A reference level's slope is zero.
    padded = np.pad(slopes.reshape(term.widths, order="F"), padding)
    ordered = padded.transpose(*number_axes[::-1], *factor_axes)
    return ordered.reshape(-1, np.prod(ordered.shape[len(number_axes) :]))
