"""Profile-likelihood intervals for the standard deviations and correlations of random effects.

A term's columns can be whitened so that any one effect depends on only the first row of L, and any other on
the first two. To hold a standard deviation or a correlation is then a linear constraint on L, and each point
of its profile is an ordinary search with one move fewer.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.base.records import replace
from oddsmith.estimators.mixed.maximum import Maximum
from oddsmith.estimators.mixed.problem import MixedProblem
from oddsmith.solve.mixed.search import RUNAWAY, MarginalGoal

_GOAL = MarginalGoal(decrement=1e-5, steps=100)
_MOST_TRIALS = 30
# In standard errors. The last interpolation leaves far less.
_CLOSE = 5e-3


class VarianceProfile(ABC):
    """The least loss at each value of something that these `effects` of a term determine."""

    def __init__(self, problem: MixedProblem, maximum: Maximum, term: int, effects: list[int]) -> None:
        self.problem, self.best = problem.led_by(term, effects, maximum.optimum.parameters)
        self.first = problem.layout.places[term].start
        # What the first rows of L are multiplied by, to give each of these effects.
        self.loadings = self.problem.whiteners[term][: len(effects), effects].T
        self._search = self.problem.search(maximum.nodes)
        self._least = maximum.optimum.loss
        is_like = self.problem is problem and maximum.optimum.parameters[problem.layout.diagonals].all()
        self.guide = maximum.optimum.hessian if is_like else None

    @abstractmethod
    def hold(self, parameters: Floats, value: float) -> Floats:
        """Change the parameters to have this value, and give the direction in which they must not move."""

    def is_held(self, parameters: Floats, value: float) -> bool:
        """Whether a search that kept to the constraint has kept the value too."""
        return True

    def limit(self, estimate: float, end: float, guess: float, critical: float) -> float:
        """Where the root of the deviance reaches `critical`, on the way to `end`, or else `end` itself.

        That root is nearly linear, so secants find it in a few refits. `guess` is the first distance to try.
        """
        span = abs(end - estimate)
        way = math.copysign(1, end - estimate)
        low = last_distance = last_root = 0.0
        high = math.inf
        distance = min(guess, span)
        start = self.best
        for _ in range(_MOST_TRIALS):
            root, found = self._root_deviance(start, estimate + way * distance) if span else (0.0, start)
            if root < critical and distance == span:
                return end
            if root < critical:
                low = distance
                start = found
            else:
                high = distance
            slope = (root - last_root) / (distance - last_distance)
            following = distance + (critical - root) / slope if 0 < slope < math.inf else math.inf
            if abs(root - critical) < _CLOSE and following < math.inf:
                return estimate + way * min(following, span)
            if high - low < 1e-6 * distance:
                return estimate + way * distance if math.isfinite(root) else math.nan
            if not low < following < high:
                following = (low + high) / 2
            if math.isfinite(root):
                last_distance = distance
                last_root = root
            distance = min(following, 3 * distance, span)
        return math.nan

    def _root_deviance(self, start: Floats, value: float) -> tuple[float, Floats]:
        """With the parameters that give it. It is infinite where there is no maximum to find."""
        start = self.problem.off_zero(start)
        held = self.hold(start, value)
        moves = self._search.moves
        others = np.linalg.qr((held @ moves)[:, None], mode="complete")[0][:, 1:]
        optimum = replace(self._search, moves=moves @ others).from_start(start, _GOAL, self.guide)
        if not (optimum.converged and self.is_held(optimum.parameters, value)):
            return math.inf, start
        return math.sqrt(2 * max(optimum.loss - self._least, 0)), optimum.parameters


class StdDevProfile(VarianceProfile):
    """Of one effect's standard deviation, which is a multiple of L's first entry."""

    def hold(self, parameters: Floats, value: float) -> Floats:
        """Hold that entry."""
        parameters[self.first] = value
        held: Floats = np.eye(len(parameters))[self.first]
        return held

    def limits(self, critical: float) -> Floats:
        """The lower may be zero. The upper is NaN if the rows allow any standard deviation at all."""
        self.best = self.best.copy()
        if self.best[self.first] < 0:  # Only a term of one effect can have the other sign.
            self.best[self.first] *= -1
            signs = np.where(np.arange(len(self.best)) == self.first, -1, 1)
            self.guide = None if self.guide is None else self.guide * np.outer(signs, signs)
        estimate = float(self.best[self.first])
        guess = 0.3 * max(estimate, self.problem.unit)
        if self.guide is not None:
            error = float(np.linalg.norm(self._search.whitener(self.guide)[:, self.first]))
            guess = min(critical * error, 3 * guess)
        farthest = max(RUNAWAY / 2, estimate)
        lower = self.limit(estimate, 0.0, guess, critical)
        upper = self.limit(estimate, farthest, guess, critical)
        result: Floats = self.loadings.item() * np.array([lower, upper if upper < farthest else math.nan])
        return result


class CorrelationProfile(VarianceProfile):
    """Of the angle between two effects, whose cosine is their correlation."""

    def _second_effect(self, parameters: Floats) -> Floats:
        """Its parts along the first effect, and across it."""
        corner, along, across = parameters[self.first : self.first + 3]
        on_first, on_second = self.loadings[1]
        return np.array([on_first * corner + on_second * along, on_second * across])

    def _angle(self, parameters: Floats) -> float:
        along, across = self._second_effect(parameters)
        return math.atan2(abs(across), along if parameters[self.first] > 0 else -along)

    def hold(self, parameters: Floats, value: float) -> Floats:
        """Turn the second effect to this angle, and keep it there."""
        parameters[self.first] = corner = abs(parameters[self.first])
        length = float(np.linalg.norm(self._second_effect(parameters)))
        on_first, on_second = self.loadings[1]
        cosine = math.cos(value)
        sine = math.sin(value)
        parameters[self.first + 1] = (length * cosine - on_first * corner) / on_second
        parameters[self.first + 2] = length * sine / on_second
        held = np.zeros(len(parameters))
        held[self.first : self.first + 3] = [sine * on_first, sine * on_second, -cosine * on_second]
        return held

    def is_held(self, parameters: Floats, value: float) -> bool:
        """An effect that has shrunk through zero has the opposite correlation."""
        return abs(self._angle(parameters) - value) < 1e-3

    def limits(self, critical: float) -> Floats:
        """Either may be a perfect correlation."""
        angle = self._angle(self.best)
        guess = 0.3 * max(math.sin(angle), 0.1)
        result: Floats = np.cos([self.limit(angle, end, guess, critical) for end in (math.pi, 0.0)])
        return result
