"""Puts a model's paper together, and writes it for Word or Excel."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import polars as pl

from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.forks import require_polars
from oddsmith.base.output import DOCUMENT, DOCUMENT_MARK, PathLike, check_destination, writing
from oddsmith.base.progress import announce
from oddsmith.estimators.abilities import Ability
from oddsmith.inference.study.characteristics import Characteristics
from oddsmith.model.fitted import FittedModel
from oddsmith.model.study.options import PaperOptions
from oddsmith.present.paper import effect_tables, figures, forest, model_tables, results, row_tables
from oddsmith.present.paper.effect_lines import effect_lines
from oddsmith.present.paper.methods.inference import inference_paragraph
from oddsmith.present.paper.methods.model import model_kind, model_paragraph
from oddsmith.present.paper.methods.rows import rows_paragraph
from oddsmith.present.paper.parts import Paper, Passage
from oddsmith.present.paper.study import Study

MOST_WORD_LINES = 1_000
MOST_WORD_COLUMNS = 14
MOST_COEFFICIENTS = 20_000


def write_paper(model: FittedModel, path: PathLike, data: Any, options: PaperOptions) -> None:
    """Write the paper of a model, which is also judged on any labelled `data`."""
    require_polars("A report")
    inputs = [*model.inputs, *([data] if isinstance(data, str | Path) else [])]
    check_destination(path, inputs, DOCUMENT)
    if data is not None:
        model.abilities.require(Ability.PROBABILITIES, "A report on a table's decisions")
    encoding = model.equations.encoding
    _check_size(sum(term.width for term in encoding.terms if not term.axes), path)
    write_document(paper_of(Study(model, options, data)), path, inputs)


def paper_of(study: Study) -> Paper:
    """The methods, the tables and the figures that the model has."""
    effects = effect_lines(study)
    wanted = [
        row_tables.study_characteristics_table(study),
        effect_tables.effects_table(study, effects),
        effect_tables.risks_table(study),
        model_tables.scorecard_table(study),
        model_tables.variances_table(study),
        model_tables.tests_table(study),
        model_tables.performance_table(study),
        model_tables.validation_table(study),
        row_tables.flow_table(study),
        model_tables.coefficients_table(study),
    ]
    tables = list(filter(None, wanted))
    passages = [
        Passage(
            "Statistical methods", [rows_paragraph(study), model_paragraph(study), inference_paragraph(study)]
        )
    ]
    if opening := results.results(study):
        passages.append(Passage("Results", [opening]))

    announce("Drawing the figures")
    drawn = [
        forest.forest_figure(study, effects),
        figures.curves_figure(study),
        figures.performance_figure(study),
        figures.decision_figure(study),
    ]
    omissions = []
    if len(effects) > forest.MOST_LINES:
        omissions.append(
            f"There is no forest plot: it would have {len(effects):,} lines, and a page holds "
            f"{forest.MOST_LINES}."
        )
    title = f"{model_kind(study.model).capitalize()} of {study.outcome}"
    return Paper(title, tables, passages, list(filter(None, drawn)), results.remarks(study, omissions))


def write_characteristics(
    found: Characteristics, table: pl.DataFrame, path: PathLike, inputs: Iterable[PathLike]
) -> None:
    """Write a table of characteristics by itself."""
    laid_out = row_tables.characteristics_table(found, table, "the observations")
    write_document(Paper(laid_out.caption, [laid_out]), path, inputs)


def write_document(paper: Paper, path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """For Word or Excel, as the name says, and with the mark by which an unedited one may be replaced."""
    if Path(path).suffix.lower() not in DOCUMENT.suffixes:
        raise DataError(f"{path} doesn't say which program it is for. End the name in .docx or .xlsx.")
    with writing(path, inputs, DOCUMENT) as scratch:
        if _is_for_word(path):
            from oddsmith.present.paper.word import write_word

            _check_size(max(len(table.lines) for table in paper.tables), path)
            if max(len(table.header) for table in paper.tables) > MOST_WORD_COLUMNS:
                raise LimitError(
                    f"A table would have over {MOST_WORD_COLUMNS} columns, which no page holds. "
                    "Merge some groups, or end the name in .xlsx."
                )
            write_word(paper, scratch)
        else:
            from oddsmith.present.paper.excel import write_excel

            write_excel(paper, scratch)
        with ZipFile(scratch, "a") as archive:
            archive.comment = DOCUMENT_MARK


def _is_for_word(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".docx"


def _check_size(lines: int, path: PathLike) -> None:
    most = MOST_WORD_LINES if _is_for_word(path) else MOST_COEFFICIENTS
    if lines > most:
        remedy = (
            "End the name in .xlsx" if lines <= MOST_COEFFICIENTS else "Write the one table that you need"
        )
        raise LimitError(
            f"A table would have {lines:,} lines, and this document's limit is {most:,}. {remedy}."
        )
