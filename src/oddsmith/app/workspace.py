"""Reads and fits what an analysis asks for, and keeps the latest results so that a click repeats no work."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from oddsmith.api.fit import fit
from oddsmith.api.model import Model, fitted_of
from oddsmith.api.tables import load_whole
from oddsmith.app.analysis import MOST_MODELS, Analysis, Candidate, TableSource
from oddsmith.app.files import Files
from oddsmith.app.formulas import full_formula, short_formula
from oddsmith.app.questions import Questions
from oddsmith.app.recipe import Recipe, keywords, reading_arguments, recipe_of, row_arguments
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.base.words import option
from oddsmith.columns.frame_table import FrameTable
from oddsmith.io.images.table import images
from oddsmith.model.fitted import FittedModel
from oddsmith.prepare.spec import FitSpec

Kept = TypeVar("Kept")

_MOST_CELLS_KEPT = 60_000_000  # Each fit holds its rows, so fewer are kept of a large table.


class Recent(Generic[Kept]):
    """The values that were used last."""

    def __init__(self, most: int) -> None:
        self.most = most
        self._values: OrderedDict[Hashable, Kept] = OrderedDict()

    def get(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """The value that is kept under a key, or else a new one."""
        if key not in self._values:
            self._values[key] = make()
        self._values.move_to_end(key)
        while len(self._values) > self.most:
            self._values.popitem(last=False)
        return self._values[key]


class Workspace:
    """One thread uses it at a time."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.questions = Questions()
        self.summaries: Recent[dict[str, Any]] = Recent(8)
        self._tables: Recent[FrameTable] = Recent(2)
        self._formulas: Recent[str] = Recent(2 * MOST_MODELS)
        self._fits: Recent[Model] = Recent(2)
        self._decided: Recent[Model] = Recent(2)

    def key(self, source: TableSource) -> Hashable:
        """Tells tables apart. Each upload has a path of its own, whatever its name."""
        return repr(source), *(self.files.source(name).path for name in (source.file, source.labels) if name)

    def table(self, source: TableSource, spec: FitSpec | None = None) -> FrameTable:
        """The table, as a fit with this `spec` would read its file."""
        held = self.files.source(source.file)
        options: Any = {} if held.is_images else keywords(reading_arguments(source.reading))
        if spec is not None:
            options = spec.reading(options)

        def read() -> FrameTable:
            if not held.is_images:
                return load_whole(held.path, **options)
            labels = None if source.labels is None else self.files.source(source.labels).path
            return load_whole(images(held.path, labels, source.keep or None), **options)

        return self._tables.get((self.key(source), repr(options)), read)

    def recipe(self, analysis: Analysis, candidate: Candidate) -> Recipe:
        """The calls that give a candidate."""
        table, spec = self._to_fit(analysis, candidate)
        key = (self.key(analysis.source), repr(spec))
        formula = self._formulas.get(key, lambda: short_formula(analysis, candidate, table, spec))
        return recipe_of(analysis, candidate, formula)

    def _to_fit(self, analysis: Analysis, candidate: Candidate) -> tuple[FrameTable, FitSpec]:
        spec = FitSpec(full_formula(analysis, candidate), **keywords(row_arguments(analysis)))
        return self.table(analysis.source, spec), spec

    def model(self, analysis: Analysis, candidate: Candidate) -> Model:
        """A candidate, fitted and with its threshold."""
        recipe = self.recipe(analysis, candidate)
        given = keywords(recipe.fitting)
        table, _ = self._to_fit(analysis, candidate)
        cells = table.frame.height * max(table.frame.width, 20)
        self._fits.most = self._decided.most = min(max(_MOST_CELLS_KEPT // cells, 2), 2 * MOST_MODELS)

        def fitted() -> Model:
            announce(f"Fitting {candidate.name}")
            model = fit(table, recipe.formula, **given)
            return model.to_points() if recipe.points else model

        key = (self.key(analysis.source), recipe.formula, repr(given), recipe.points)
        model = self._fits.get(key, fitted)
        if not recipe.deciding:
            return model
        rule = keywords(recipe.deciding)
        return self._decided.get((key, repr(rule)), lambda: model.decide(**rule))

    def shown(self, analysis: Analysis, candidate: Candidate) -> FittedModel:
        """The same, with its test rows covered until they are asked for."""
        fitted = fitted_of(self.model(analysis, candidate))
        return fitted if candidate.shows_test else fitted.without_test_rows()

    def uncovered(self, analysis: Analysis, subject: str) -> Model:
        """The model on screen, for a `subject` that can't be made without the figures of its test rows."""
        model = self.model(analysis, analysis.model)
        if "test" in model.parts and not analysis.model.shows_test:
            raise DataError(
                f"{subject} gives the test rows' figures, and those are covered. "
                f"If this is your final model, press {option('shows_test', True)}."
            )
        return model
