"""`Monitor`, the public face of a batch that a model has monitored."""

import polars as pl

from oddsmith.base.output import PathLike
from oddsmith.model.monitoring import tables
from oddsmith.model.monitoring.monitor import Monitoring
from oddsmith.present.monitoring import findings


class Monitor:
    """Whether new rows are like the old, as `Model.monitor` gives it. `print` shows a summary.

    In its tables, `drifted` marks a change that is both beyond chance and large enough to matter. With
    `by_period`, a table has a row for each period too.
    """

    __slots__ = ("_found",)

    def __init__(self, found: Monitoring) -> None:
        self._found = found

    @property
    def ok(self) -> bool:
        """Whether there are no `findings`."""
        return self._found.ok

    @property
    def findings(self) -> tuple[str, ...]:
        """What has changed, in sentences, the gravest first."""
        return tuple(findings.sentences(self._found))

    def drift(self, *, by_period: bool = False) -> pl.DataFrame:
        """Each column's drift, ranked by how far it `move`s the linear predictor, and last the score's.

        `gap` is the largest change in the share of rows below some value, or with some levels. `psi` is the
        population stability index, which is shown but decides nothing.
        """
        return tables.drift_table(self._found, by_period)

    def alarms(self, *, by_period: bool = False) -> pl.DataFrame:
        """The `rate` of alarms, and of rows that couldn't be scored, beside the one that was `expected`."""
        return tables.rate_table(self._found, self._found.decision_rates, by_period)

    def new_levels(self) -> pl.DataFrame:
        """The levels that training didn't see, with their numbers of rows."""
        return tables.new_level_table(self._found)

    def measures(self, *, by_period: bool = False) -> pl.DataFrame:
        """In the rows with labels: recall, false alarms, precision and events, beside what was `expected`."""
        return tables.rate_table(self._found, self._found.error_rates, by_period)

    def calibration(self) -> pl.DataFrame:
        """In the rows with labels: predicted against observed shares of events, in bins."""
        return tables.calibration_table(self._found)

    def guarantee(self) -> pl.DataFrame:
        """Whether each guaranteed limit `holds`, by a test that is valid however often it is looked at.

        It has no rows for a model without a guarantee, and `holds` is null if no row can test the limit.
        It is refused if the labels follow the alarms.
        """
        return tables.guarantee_table(self._found)

    def report(self, path: PathLike) -> None:
        """Write one HTML file that opens offline, with charts by period."""
        from oddsmith.present.monitoring.page import write_monitoring_report

        write_monitoring_report(self._found, path)

    def __repr__(self) -> str:
        return f"<Monitor: {findings.verdict(self._found)}>"

    def __str__(self) -> str:
        from oddsmith.present.terminal import as_text

        return as_text(findings.summary(self._found))

    def _repr_html_(self) -> str:
        from oddsmith.present.notebook import as_html

        return as_html(findings.summary(self._found))
