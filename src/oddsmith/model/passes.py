"""A pass that scores a table partition by partition, in memory, from files or on Dask's workers."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import polars as pl
from msgspec import Struct, field

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.dataset.dataset import merge_by_name
from oddsmith.decision.survey.rows import SurveyRows
from oddsmith.formula.values import Values
from oddsmith.inference.equations import Equations
from oddsmith.model.scored import ScoredRows
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.layout import SampleLayout
from oddsmith.sampling.sampling import subject_keys

Found = TypeVar("Found")


class RowCounts(Struct, frozen=True):
    """What is counted while a part's rows are scored.

    Attributes:
        labelled: the rows of a new table that have a label and a weight.
        unlabelled: those that lack one of them.
        grouped: the rows that a mixed model was given.
        of_new_groups: for each of its groupings, by name, those whose group it wasn't fitted to.
    """

    labelled: int = 0
    unlabelled: int = 0
    grouped: int = 0
    of_new_groups: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of_groups(cls, equations: Equations, values: Values, rows: Integers | None) -> "RowCounts":
        """The counts of these rows' groups, which are empty unless the model is mixed."""
        if equations.random is None:
            return cls()
        grouped = values.count if rows is None else len(rows)
        return cls(grouped=grouped, of_new_groups=equations.random.new_group_counts(values, rows))

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(
            labelled=self.labelled + other.labelled,
            unlabelled=self.unlabelled + other.unlabelled,
            grouped=self.grouped + other.grouped,
            of_new_groups=self.of_new_groups + other.of_new_groups,
        )


class ScoredPartition(Struct, frozen=True, kw_only=True):
    """The rows of one partition that belong to one split, such as the test rows, with their scores.

    Attributes:
        number: the partition's place in the table.
        height: the number of rows in the whole partition.
        source_rows: each row's number within the partition. None if they are all of its rows, in order.
        subject_codes: codes from 0, if this partition is the whole table.
        subjects: otherwise, the subjects as they are written.
        subject_keys: hashes of those, which are the same in every partition.
        design: how the rows were drawn, if they are a survey's.
        strata: codes into the strata of the fit's layout or, in a new table, the strata as they are written.
        clusters: the same for the survey's clusters, which need not be the split's subjects.
        replicates: (rows, replicates), of the weights.
        counts: of the rows without a label, and of those in new groups.
    """

    number: int
    height: int
    linear_predictors: Floats
    labels: Integers
    weights: Floats | None
    source_rows: Integers | None = None
    subject_codes: Integers | None = None
    subjects: pl.Series | None = None
    subject_keys: Numbers | None = None
    times: Floats | None = None
    design: StudyDesign | None = None
    strata: Integers | pl.Series | None = None
    clusters: Integers | pl.Series | None = None
    replicates: Floats | None = None
    counts: RowCounts = field(default_factory=RowCounts)

    @property
    def unit_keys(self) -> Numbers | None:
        """Hashes of the units that resamples keep whole: a survey's clusters, or else any subjects."""
        if self.clusters is None:
            return self.subject_keys
        return subject_keys(pl.Series(self.clusters), self.number)

    def scored(self, equations: Equations) -> ScoredRows:
        """These rows by themselves."""
        context = {} if self.design is None else {"survey": SurveyRows(self.design)}
        return ScoredRows(equations, self.linear_predictors, self.labels, self.weights, context=context)


class ScoringPass(Struct, frozen=True):
    """How to score a table's parts. It is run again for each sum over rows that are too many to hold.

    Attributes:
        reduce: calls a function on each partition, and merges the results in order.
        score: takes what `reduce` gives for a partition, and scores each part's rows in it.
        time_edges: cuts the times into periods, which resamples keep whole.
        design: how the rows were drawn, if they are a survey's.
        layout: that survey's strata and clusters, if the table is the one that was fitted.
    """

    reduce: Callable[[Callable[..., Any], Callable[[Any, Any], Any]], Any]
    score: Callable[..., Mapping[str, ScoredPartition]]
    time_edges: Floats | None = None
    design: StudyDesign | None = None
    layout: SampleLayout | None = None

    def run(
        self,
        functions: Mapping[str, Callable[[ScoredPartition], Found]],
        merge: Callable[[Found, Found], Found],
    ) -> dict[str, Found]:
        """One pass, in which each part has a function of its own."""
        job = partial(_on_parts, self.score, functions)
        found: dict[str, Found] = self.reduce(job, partial(merge_by_name, merge))
        return found


def _on_parts(
    score: Callable[..., Mapping[str, ScoredPartition]],
    functions: Mapping[str, Callable[[ScoredPartition], Found]],
    *partition: Any,
) -> dict[str, Found]:
    parts = score(*partition)
    return {part: function(parts[part]) for part, function in functions.items()}
