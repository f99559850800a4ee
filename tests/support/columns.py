"""Small made-up tables, saved in each format, for the tests of how columns are read."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import xlsxwriter
from support.oracle import textbook_fit


def outcomes(logits, seed=0):
    return (np.random.default_rng(seed).logistic(size=len(logits)) < logits).astype(int)


def terms(model):
    return model.coefficients("wald")["term"].to_list()[1:]


def slope(model):
    return model.coefficients("wald")["estimate"][1]


def plain_slope(values, labels):
    """The slope by a textbook fit, on the rows that have a value."""
    values = np.asarray(values, dtype=float)
    present = ~np.isnan(values)
    return textbook_fit(values[present, None], np.asarray(labels)[present])[0][1]


def probabilities(model, data, **options):
    return model.predict(data, **options)["probability"].to_list()


def write_labelled(path, columns, labels, **options):
    """An SPSS or Stata file, by the path's suffix."""
    write = pyreadstat.write_sav if path.suffix == ".sav" else pyreadstat.write_dta
    write(pd.DataFrame(columns).astype(float), str(path), variable_value_labels=labels, **options)
    return path


def write_cells(path, columns):
    """A workbook or JSON file in which each cell keeps its own type."""
    rows = list(zip(*columns.values(), strict=True))
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([list(columns), *rows]):
                sheet.write_row(number, 0, row)
    else:
        records = [json.dumps(dict(zip(columns, row, strict=True)), default=str) for row in rows]
        path.write_text("\n".join(records) if path.suffix == ".jsonl" else f"[{','.join(records)}]")
    return path
