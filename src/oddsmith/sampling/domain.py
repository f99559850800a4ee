"""Finds the rows of a survey's domain: those that a column flags, or that meet a condition."""

import operator
import re
from functools import partial

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import DataError
from oddsmith.base.records import replace
from oddsmith.base.words import listed, option
from oddsmith.columns.levels import recode, to_levels
from oddsmith.columns.spellings import TRUTH, level_key, number_in
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(
    r"""\s*(`[^`]+`|[^<>=!&|`]+?)\s*(<=|>=|==|!=|<|>)\s*("[^"]*"|'[^']*'|[^\s&|]+)\s*(&&?|and\s|$)"""
)


class DomainCondition(Struct, frozen=True):
    """A column compared with a value. A row in which the column is missing doesn't meet it."""

    column: str
    comparison: str
    value: str

    def flags(self, table: Table) -> Flags:
        """Whether each row meets it."""
        name = table.find(self.column, "the domain")
        compare = _COMPARISONS[self.comparison]
        number = number_in(self.value)
        if number is not None:
            numbers = _numbers_or_codes(table, name)
            if table.kind(name) == "number" or not np.isnan(numbers).all():
                meets: Flags = compare(numbers, number) & ~np.isnan(numbers)
                return meets
        if self.comparison not in ("==", "!="):
            raise DataError(
                f"The domain has {name} {self.comparison} {self.value}, but only numbers have an order. "
                "Use == or !=, or name a column of true and false."
            )
        levels = to_levels(table.labelled_series(name))
        by_level = [compare(level_key(level), level_key(self.value)) for level in levels.names]
        return recode(levels.codes, by_level, np.int8) > 0


def _numbers_or_codes(table: Table, name: str) -> Floats:
    """A column's numbers. Those of a column with value labels are its codes, as in SPSS and Stata."""
    codes = table.metadata.level_codes.get(name, {})
    if not codes or table.kind(name) == "number" or any(isinstance(code, str) for code in codes.values()):
        return table.numbers(name).values
    levels = to_levels(table.series(name))
    by_level = [codes.get(level, np.nan) for level in levels.names]
    return np.array([*by_level, np.nan], dtype=np.float64)[levels.codes]


def domain_conditions(domain: str) -> list[DomainCondition]:
    """The conditions of a text such as "age >= 18 & sex == 'F'", or none if it isn't of that form."""
    conditions = []
    place = 0
    while place < len(domain):
        found = _CONDITION.match(domain, place)
        if found is None:
            return []
        conditions.append(DomainCondition(found[1].strip("`"), found[2], found[3].strip("\"'")))
        place = found.end()
    return conditions


def domain_columns(domain: str | None) -> list[str]:
    """The columns that a domain may read: itself, or those of its conditions."""
    if domain is None:
        return []
    return [domain, *(condition.column for condition in domain_conditions(domain))]


def rows_in_domain(table: Table, domain: str) -> Flags:
    """Whether each row is in the domain, which is a column's name or a condition."""
    conditions = [] if table.match(domain) else domain_conditions(domain)
    if not conditions:
        return flagged_rows(table.series(table.find(domain, "the domain")))
    flags: Flags = np.logical_and.reduce([condition.flags(table) for condition in conditions])
    return flags


def check_levels_left_out(dataset: Dataset, domain: object) -> None:
    """Refuse `column != level` if no row has that level, since a mistyped one would keep every row."""
    table = dataset.head
    if not isinstance(domain, str) or table.match(domain):
        return
    for condition in domain_conditions(domain):
        name = table.find(condition.column, "the domain")
        is_number = table.kind(name) == "number" and number_in(condition.value) is not None
        if condition.comparison != "!=" or is_number:
            continue
        has_level = partial(_is_met_in, replace(condition, comparison="=="))
        if not dataset.using([name]).reduce(has_level, operator.or_):
            levels = to_levels(table.labelled_series(name)).names
            raise DataError(
                f"The domain leaves out the rows whose {name} is {condition.value}, but there are none: "
                f"{name} holds {listed(levels)}. Name one of those, or drop that condition."
            )


def _is_met_in(condition: DomainCondition, partition: LoadedPartition) -> bool:
    return bool(condition.flags(partition.table).any())


def flagged_rows(series: pl.Series) -> Flags:
    """Whether each value is true, yes or 1. A missing one isn't."""
    levels = to_levels(series)
    meanings = [TRUTH.get(level_key(name), number_in(name)) for name in levels.names]
    if others := [
        name for name, meaning in zip(levels.names, meanings, strict=True) if meaning not in (0, 1)
    ]:
        example = f"{series.name} == {others[0]!r}"
        raise DataError(
            f"The domain must be true or false in each row, but {series.name} holds {listed(others)}. "
            f"Give a condition, as in {option('domain', example)}."
        )
    return recode(levels.codes, [meaning == 1 for meaning in meanings], np.int8) > 0
