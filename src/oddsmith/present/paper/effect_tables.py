"""The tables of what each variable does: crude and adjusted odds ratios, and adjusted risks."""

from collections.abc import Sequence

import polars as pl

from oddsmith.base.words import amount
from oddsmith.columns.levels import value_name
from oddsmith.columns.names import match_column
from oddsmith.model import statistics
from oddsmith.model.study.crude_and_adjusted import FACTS
from oddsmith.present.paper.effect_lines import Counts, EffectLine
from oddsmith.present.paper.numerals import NOT_ESTIMABLE, Estimate, p_value, percent
from oddsmith.present.paper.parts import Line, Span, Table
from oddsmith.present.paper.row_tables import uninformative_sets
from oddsmith.present.paper.study import Study
from oddsmith.present.paper.words import abbreviations

REFERENCE = "1 (reference)"


def effect_noun(study: Study) -> str:
    """What one estimate is called."""
    if study.model.link.is_logit:
        return "odds ratio"
    return "average marginal effect" if study.has_marginal_effects else "coefficient"


def effect_title(study: Study) -> str:
    """The same for a caption or an axis, as in "Adjusted odds ratio"."""
    return f"Adjusted {effect_noun(study)}" if study.is_adjusted else effect_noun(study).capitalize()


def effect_subject(study: Study) -> str:
    """What the estimates are of, to follow "for"."""
    family = study.model.family
    if family.event is not None:
        return study.event
    if family.shares_slopes and not study.has_marginal_effects:
        return f"a higher category of {study.outcome}"
    return study.outcome


def estimate_text(study: Study, estimate: Estimate) -> str:
    """A ratio, a change in percentage points, or a coefficient. A missing interval is said to be so."""
    if study.model.link.is_logit:
        text = estimate.as_ratio()
    elif study.has_marginal_effects:
        text = estimate.times(100).text(1, is_signed=True)
    else:
        text = estimate.text(2, is_signed=True)
    lacks_limits = study.has_errors and estimate.value is not None and not estimate.has_limits
    return f"{text} ({NOT_ESTIMABLE})" if lacks_limits else text


def estimate_header(study: Study) -> str:
    """What heads a column of estimates."""
    name = "OR" if study.model.link.is_logit else "Estimate"
    return f"{name} (95%\xa0CI)" if study.has_errors else name


def reference_text(study: Study) -> str:
    """What stands in a reference level's line."""
    return REFERENCE if study.model.link.is_logit else "0 (reference)"


def effects_table(study: Study, effects: Sequence[EffectLine]) -> Table | None:
    """Crude and adjusted odds ratios or, where there are no crude ones, the model's effects alone."""
    if not effects:
        return None
    counts = _count_headers(study)
    figures = [estimate_header(study), "P"] if study.has_errors else [estimate_header(study)]
    header = ["Variable", *counts, *figures]
    caption = f"{effect_title(study)}s"
    spans = []
    if study.shows_crude:
        caption = "Crude and adjusted odds ratios"
        start = 1 + len(counts)
        spans = [Span("Crude", start, start + 1), Span("Adjusted", start + 2, start + 3)]
        header += figures

    lines = []
    for effect in effects:
        cells = [""] * len(counts) if effect.counts is None else _count_cells(study, effect.counts)
        for estimate in (effect.crude, effect.adjusted) if study.shows_crude else (effect.adjusted,):
            own = ["", ""]
            if effect.is_reference:
                own[0] = reference_text(study)
            elif estimate is not None:
                own = [estimate_text(study, estimate), p_value(estimate.p_value)]
            cells += own[: len(figures)]
        lines.append(Line(effect.name, cells, effect.depth, effect.is_title))
    notes = _effect_notes(study, effects, lines)
    name = f"{effect_noun(study).capitalize()}s" if study.model.link.is_logit else "Effects"
    return Table(name, f"{caption} for {effect_subject(study)}", header, lines, notes, _numbers(study), spans)


def _numbers(study: Study) -> pl.DataFrame:
    if study.crude_and_adjusted is not None:
        return study.crude_and_adjusted.drop(FACTS)
    changes = study.changes
    table = changes.table.with_columns(contrast=pl.Series([row.contrast for row in changes.rows()]))
    names = ["level", "term", "contrast", "at", changes.column, "lower", "upper", "p_value"]
    return table.select(name for name in names if name in table.columns)


def _count_headers(study: Study) -> list[str]:
    model = study.model
    if study.crude_and_adjusted is None:
        return []
    if model.is_conditional:
        return ["Cases", "Controls"]
    if model.family.shares_slopes:
        return ["n"]
    return ["Events/n (weighted\xa0%)" if model.setup.design.is_survey else "Events/n (%)"]


def _count_cells(study: Study, counts: Counts) -> list[str]:
    if counts.events is None:
        return [amount(counts.n)]
    if study.model.is_conditional:
        return [amount(counts.events), amount(counts.n - counts.events)]
    return [f"{amount(counts.events)}/{amount(counts.n)} ({percent(counts.event_rate)})"]


def _effect_notes(study: Study, effects: Sequence[EffectLine], lines: Sequence[Line]) -> list[str]:
    model = study.model
    notes = []
    if study.is_adjusted:
        whose = "Adjusted estimates" if study.shows_crude else "The estimates"
        notes.append(f"{whose} come from one model of all the variables shown.")
    if study.has_marginal_effects:
        notes.append("Each is the mean change in probability, in percentage points.")
    elif not model.link.is_logit:
        notes.append(f"Each is a change on the {model.link.scale_name} scale.")
    if model.is_conditional:
        notes += ["Each compares observations of the same matched set.", uninformative_sets(study)]
    elif model.is_mixed:
        groups = study.names(each.name for each in model.equations.encoding.groupings)
        notes.append(f"Each is conditional on the random effects of {groups}.")
    if model.setup.design.is_survey and study.crude_and_adjusted is not None:
        notes.append("Counts are of the sample; all other figures are weighted.")
    if model.imputation is not None:
        counts = ", and counts are of observed values" if study.crude_and_adjusted is not None else ""
        notes.append(f"Estimates are pooled over {model.imputation.imputations} imputations{counts}.")
    estimates = [each for line in effects for each in (line.crude, line.adjusted) if each is not None]
    if model.link.is_logit and any(each.is_unbounded for each in estimates):
        notes.append("Where a variable separates the outcomes, the data give only one limit.")
    has_gaps = any(NOT_ESTIMABLE in cell for line in lines for cell in line.cells)
    return [*notes, abbreviations(CI=study.has_errors, NE=has_gaps, OR=model.link.is_logit)]


def risks_table(study: Study) -> Table | None:
    """The adjusted risks of each exposure that was asked for, with their ratios and differences."""
    if not study.exposures:
        return None
    model = study.model
    lines = []
    sheets = []
    for exposure, values in study.exposures.items():
        table = statistics.risks(model, exposure, values)
        name = match_column(model.equations.encoding.source_columns, exposure) or exposure
        level = pl.col("level").cast(pl.String)
        sheets.append(table.with_columns(level).select(pl.lit(name).alias("variable"), pl.all()))
        blocks = table.partition_by("outcome", maintain_order=True) if "outcome" in table.columns else [table]
        for block in blocks:
            of_outcome = f", for {study.outcome} = {block['outcome'][0]}" if len(blocks) > 1 else ""
            lines += [Line(study.label(name) + of_outcome), *_risk_lines(block)]
    limits = "\n(95%\xa0CI)" if study.has_errors else ""
    header = ["Exposure", f"Risk, %{limits}", f"Risk ratio{limits}", f"Risk difference{limits}", "P"]
    if not study.has_errors:
        header.pop()
        lines = [Line(line.name, line.cells[:3], line.depth) for line in lines]
    notes = [
        "Each risk is the model's mean probability if every observation had that value and kept its others.",
        "Differences are in percentage points" + (", and P tests them." if study.has_errors else "."),
        abbreviations(CI=study.has_errors),
    ]
    subject = study.outcome if model.family.event is None else study.event
    return Table("Risks", f"Adjusted risks of {subject}", header, lines, notes, pl.concat(sheets))


def _risk_lines(table: pl.DataFrame) -> list[Line]:
    lines: list[Line] = []
    for row in table.iter_rows(named=True):
        cells = [Estimate(row["risk"], row["lower"], row["upper"]).times(100).text(1)]
        if lines:
            ratio = Estimate(row["ratio"], row["ratio_lower"], row["ratio_upper"])
            difference = Estimate(row["difference"], row["difference_lower"], row["difference_upper"])
            cells += [
                ratio.as_ratio(),
                difference.times(100).text(1, is_signed=True),
                p_value(row["p_value"]),
            ]
        else:
            cells += [REFERENCE, "0 (reference)"]
        lines.append(Line(value_name(row["level"]), cells, 1))
    return lines
