"""Saves table.csv in the formats that the tests have no writer for. Needs xlwt, odfpy, and R with haven."""

import subprocess
from datetime import date, datetime

import pandas as pd
import polars as pl
import xlwt

table = pl.read_csv("table.csv", try_parse_dates=True)
pd.DataFrame(table.to_dicts(), dtype=object).to_excel("table.ods", index=False)

book = xlwt.Workbook()
sheet = book.add_sheet("table")
formats = {date: "dd/mm/yyyy", datetime: "dd/mm/yyyy hh:mm:ss"}
for row, cells in enumerate([table.columns, *table.rows()]):
    for column, cell in enumerate(cells):
        sheet.write(row, column, cell, xlwt.easyxf(num_format_str=formats.get(type(cell), "General")))
book.save("table.xls")

subprocess.run(
    ["Rscript", "-e", 'haven::write_sas(readr::read_csv("table.csv"), "table.sas7bdat")'], check=True
)
