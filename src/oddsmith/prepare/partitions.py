"""The partitions as a fit sees them: cases with labels, weights, parts and the variables' values.

Each step of `prepare` learns something of the whole table, and adds it to the `PartitionReader`. Every later
pass reads its partition by that. What a table in memory has once worked out, it keeps.
"""

import zlib
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct, field

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.outcome.labels import Label, Labels, Outcome
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition, MemoryDataset, Result
from oddsmith.formula.training_rows import FormulaReading, LearnedFormula
from oddsmith.formula.values import Values
from oddsmith.prepare.cases import (
    Cases,
    check_length,
    make_cases,
    outcome_name,
    read_outcome,
    zero_if_missing,
)
from oddsmith.prepare.labels import SpeltLabels
from oddsmith.prepare.plan import Plan
from oddsmith.prepare.units import SampleUnits, design_weights, replicate_weights
from oddsmith.sampling.assign_splits import Assignment, WholeTableAssignment
from oddsmith.sampling.copies import Copies
from oddsmith.sampling.counts import ClassCounts, in_use
from oddsmith.sampling.sampling import RowRoles, Units
from oddsmith.sampling.splits import Selection, split_by_column

_ROWS_WORTH_THREADS = 100_000


def partition_weights(plan: Plan, partition: LoadedPartition) -> Floats | None:
    """The weight of each of a partition's rows: rescaled in a survey, and zero outside its domain."""
    return partition.cached("weights", lambda: design_weights(partition, plan.sampling.weights, plan.design))


def spelt_labels(plan: Plan, partition: LoadedPartition) -> SpeltLabels:
    """A partition's labels as they are spelt."""

    def read() -> SpeltLabels:
        table = partition.table
        target = partition.arrays.get("labels")
        name = outcome_name(table, plan.response, target)
        labels = SpeltLabels.of(read_outcome(table, plan.response, target), name)
        check_length(table, len(labels.codes), "labels")
        return labels

    return partition.cached("spelt labels", read)


def label_checksum(labels: SpeltLabels) -> int:
    """A checksum of the rows at which the label changes, which doesn't depend on how labels are coded."""
    return zlib.crc32(np.packbits(labels.codes[1:] != labels.codes[:-1]).data)


class PartitionReader(Struct, frozen=True):
    """What is known of the whole table, by which each partition is read. It is sent to the workers.

    Attributes:
        labels: The classes, in order.
        class_of: The class of each label as it is spelt. Counts and shares have none.
        assignment: The rule that gives each row its part.
        learned: The encoding, once the training rows have been summarised.
        sample: The strata and clusters, once they have been counted.
    """

    plan: Plan
    in_memory: bool
    labels: Labels
    class_of: Mapping[Any, int]
    assignment: Assignment = field(default_factory=WholeTableAssignment)
    learned: LearnedFormula | None = None
    sample: SampleUnits | None = None


class PartitionState(Struct, frozen=True):
    """What earlier passes found in one partition.

    Attributes:
        height: Its rows. This and the `checksum` of its labels show if it has changed.
        first_row: The number of its first row in the whole table.
        sampled: Its rows in the sample that is searched for copies, until that is done.
        is_complete: Whether it is known to have no missing values.
        first_training_row: How many complete training rows come before its own.
    """

    height: int
    checksum: int | None = None
    first_row: int = 0
    sampled: Integers | None = None
    is_complete: bool = False
    first_training_row: int = 0


class PartitionRows(Struct, frozen=True, eq=False):
    """One partition's cases. Each property is worked out when it is first needed."""

    reader: PartitionReader
    partition: LoadedPartition
    state: PartitionState

    @property
    def number(self) -> int:
        """The partition's place in the table."""
        return self.partition.number

    @property
    def plan(self) -> Plan:
        """The role of each column."""
        return self.reader.plan

    @property
    def labels(self) -> tuple[Label, ...]:
        """The classes, in order."""
        return self.reader.labels.values

    @property
    def is_ordered(self) -> bool:
        """Whether the classes are said to have an order."""
        return self.plan.is_ordered

    @property
    def cases(self) -> Cases:
        """The rows as cases, each with one label and one weight."""
        return self.partition.cached("cases", self._read_cases)

    @property
    def codes(self) -> Integers:
        """Each case's class, or -1."""
        return self.cases.labels.codes

    @property
    def weights(self) -> Floats | None:
        """Each case's weight, with zero for a missing one. None stands for ones."""
        return self.units.weights

    @property
    def units(self) -> Units:
        """Each case's label, weight, subject and time."""
        return self.partition.cached("units", self._read_units)

    @property
    def selections(self) -> dict[str, Selection]:
        """The labelled cases of each part. They are split first, so an incomplete one counts in its part."""
        return self.partition.cached("selections", self._split)

    @property
    def reading(self) -> FormulaReading:
        """The formula's variables, as this partition has them."""
        return self.partition.cached("reading", self._read_formula)

    @property
    def training(self) -> Selection:
        """The complete training cases."""
        return self.partition.cached("training", self._drop_incomplete)

    @property
    def values(self) -> Values:
        """The variables' values in every case, as the encoding takes them."""
        learned = self.reader.learned
        assert learned is not None, "the encoding has been frozen"
        return self.partition.cached("values", lambda: learned.values(self.reading))

    @property
    def predictors(self) -> Table:
        """The columns that the formula reads, with a row for each case."""
        return self.cases.table.select(self.plan.formula.columns)

    @property
    def clusters(self) -> Integers | None:
        """Each case's cluster, by the codes of `SampleLayout`, if there are clusters."""
        sample = self.reader.sample
        return None if sample is None else self._by_case(sample.clusters(self.partition))

    @property
    def strata(self) -> Integers | None:
        """Each case's stratum, if there are strata."""
        sample = self.reader.sample
        return None if sample is None else self._by_case(sample.strata(self.partition))

    @property
    def replicate_weights(self) -> Floats | None:
        """Shaped (cases, replicates), on the scale of `weights` and zero where they are, if there are any."""
        if not self.plan.design.has_replicates:
            return None
        return self.partition.cached("replicates", self._read_replicates)

    def forget_split(self) -> None:
        """Drop what depends on the subjects and the assignment, when those are to change."""
        self.partition.forget("units", "selections", "training")

    def release_raw_columns(self) -> None:
        """Free what only `cases`, `training` and `values` are made from, once they have been made."""
        self.partition.forget("weights", "spelt labels", "reading")

    def _by_case(self, codes: Integers | None) -> Integers | None:
        return None if codes is None else self.cases.spread(codes)

    def _read_replicates(self) -> Floats:
        return replicate_weights(self.partition, self.plan.design, in_use(self.codes, self.weights) >= 0)

    def _read_cases(self) -> Cases:
        plan = self.plan
        partition = self.partition
        is_unchanged = partition.table.height == self.state.height
        if is_unchanged and self.state.checksum is not None:
            is_unchanged = label_checksum(spelt_labels(plan, partition)) == self.state.checksum
        if not is_unchanged:
            raise DataError(
                "these rows, or their order, aren't those that were read at first. Fit on data that stay "
                "as they are; persist a Dask collection that shuffles or samples."
            )
        weights = partition_weights(plan, partition)
        return make_cases(partition.table, plan.response, partition.arrays.get("labels"), weights, self._code)

    def _code(self, outcome: Outcome, name: str, weights: Floats | None) -> Labels:
        labels = self.reader.labels
        if labels.are_shares:
            return labels
        return Labels(spelt_labels(self.plan, self.partition).recoded(self.reader.class_of), labels.values)

    def _read_units(self) -> Units:
        cases = self.cases
        weights = zero_if_missing(cases.weights)
        return Units(
            sampling=self.plan.sampling,
            table=cases.source,
            partition=self.number,
            labels=self.codes,
            weights=weights,
            source_rows=cases.source_rows(None),
            arrays=self.partition.arrays,
        )

    def _split(self) -> dict[str, Selection]:
        plan = self.plan
        if plan.split_shares is not None:
            return self.reader.assignment.split(self.units, plan.split_shares)
        if plan.split_is_given:
            marks = self.cases.column(plan.split_column or self.partition.arrays["split"], "the split")
            return split_by_column(marks, self.codes, self.weights)
        return {"train": Selection.labelled(self.codes, self.weights)}

    def _read_formula(self) -> FormulaReading:
        table = self.cases.table
        threaded = self.reader.in_memory and table.height > _ROWS_WORTH_THREADS
        return FormulaReading.of(self.plan.formula, table, self.plan.keeps_missing, threaded)

    def _drop_incomplete(self) -> Selection:
        training = self.selections["train"]
        return training if self.state.is_complete else training.without(self.reading.incomplete_rows.values())


class Partitions(Struct, frozen=True, dict=True):
    """A dataset, with all that is known of it so far.

    Attributes:
        reader: What is known of the whole table.
        states: What is known of each partition that has rows, by its number.
        counts: The classes of each one's cases, in every part. A table in memory has no need of them.
        time_edges: They cut a partitioned table into periods, if it is split by time.
    """

    dataset: Dataset
    reader: PartitionReader
    states: Mapping[int, PartitionState]
    counts: Mapping[int, ClassCounts] = field(default_factory=dict)
    time_edges: Floats | None = None

    @property
    def plan(self) -> Plan:
        """The role of each column."""
        return self.reader.plan

    @property
    def sampling(self) -> RowRoles:
        """How the rows were drawn."""
        return self.plan.sampling

    @property
    def height(self) -> int:
        """The rows of the whole table."""
        return sum(state.height for state in self.states.values())

    @property
    def rows_are_two_cases(self) -> bool:
        """Whether each row is two cases, since the outcome is counts or shares."""
        return self.plan.has_counts or self.reader.labels.are_shares

    def with_assignment(self, assignment: Assignment, time_edges: Floats | None = None) -> "Partitions":
        """With the rule that gives each row its part."""
        return replace(self, reader=replace(self.reader, assignment=assignment), time_edges=time_edges)

    def with_copies(self, copies: Copies) -> "Partitions":
        """With each set of these copies as one subject. A split that was cached no longer holds."""
        if self.dataset.in_memory:
            self.whole().forget_split()
        return replace(self, reader=replace(self.reader, plan=self.plan.with_copies(copies)))

    def with_plan(self, plan: Plan) -> "Partitions":
        """With a plan that knows more of the design."""
        return replace(self, reader=replace(self.reader, plan=plan))

    def with_weights_scaled(self, factor: float) -> "Partitions":
        """With every sampling weight multiplied. No row's part depends on them, but what was cached does."""
        if self.dataset.in_memory:
            self.whole().forget_split()
            self.whole().partition.forget("weights", "cases", "replicates")
        counts = {
            number: ClassCounts(count.rows, count.weights * factor, are_frequencies=False)
            for number, count in self.counts.items()
        }
        plan = self.plan.with_design(weight_scale=self.plan.design.weight_scale * factor)
        return replace(self.with_plan(plan), counts=counts)

    def with_sample(self, sample: SampleUnits) -> "Partitions":
        """With the strata and the clusters, which each partition's rows can then give."""
        plan = self.plan.with_layout(sample.layout, sum(map(len, sample.counts.lone_strata.values())))
        return replace(self, reader=replace(self.reader, plan=plan, sample=sample))

    def with_encoding(self, learned: LearnedFormula) -> "Partitions":
        """With the encoding that was learned from the training rows."""
        return replace(self, reader=replace(self.reader, learned=learned))

    def reduce(
        self,
        function: Callable[[PartitionRows], Result],
        merge: Callable[[Result, Result], Result],
        numbers: Collection[int] | None = None,
    ) -> Result:
        """One pass, over the partitions with these numbers or else over all that have rows."""
        return self._reduce(self._fit_columns, function, merge, numbers)

    def reduce_roles(
        self, function: Callable[[PartitionRows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """A lighter pass, for a function that reads no predictor."""
        return self._reduce(self.dataset.using(self.plan.role_columns), function, merge, None)

    def reduce_with_column(
        self,
        name: str,
        function: Callable[[PartitionRows], Result],
        merge: Callable[[Result, Result], Result],
        numbers: Collection[int] | None = None,
    ) -> Result:
        """A pass that also reads a column which the fit doesn't use."""
        return self._reduce(self._fit_columns.with_column(name), function, merge, numbers)

    def whole(self) -> PartitionRows:
        """The one partition of a table in memory."""
        assert isinstance(self.dataset, MemoryDataset), "other partitions are loaded only during a pass"
        partition = self.dataset.partition
        return PartitionRows(self.reader, partition, self.states[partition.number])

    def read_values(self, predictors: Table) -> Values:
        """The variables' values in some rows that were taken from the partitions."""
        assert self.reader.learned is not None, "the encoding has been frozen"
        return self.reader.learned.values_of_table(predictors)

    @cached_property
    def _fit_columns(self) -> Dataset:
        columns = [*self.plan.role_columns, *self.plan.formula.columns]
        if self.reader.sample is not None:  # The solver's passes come before, and need no replicates.
            columns += self.plan.design.replicates
        return self.dataset.using(columns)

    def _reduce(
        self,
        dataset: Dataset,
        function: Callable[[PartitionRows], Result],
        merge: Callable[[Result, Result], Result],
        numbers: Collection[int] | None,
    ) -> Result:
        states = self.states if numbers is None else {number: self.states[number] for number in numbers}
        return dataset.reduce(partial(_call_on_rows, function, self.reader), merge, states)


def _call_on_rows(
    function: Callable[[PartitionRows], Result],
    reader: PartitionReader,
    partition: LoadedPartition,
    state: PartitionState,
) -> Result:
    return function(PartitionRows(reader, partition, state))
