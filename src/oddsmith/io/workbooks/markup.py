"""What a workbook's XML says and the reader of its cells doesn't: some merged cells, formulas and zeros."""

import io
import re
from xml.etree.ElementTree import fromstring, iterparse
from zipfile import ZipFile, is_zipfile

from msgspec import Struct

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FORMULA_WITHOUT_VALUE = re.compile(
    rb'<c r="([A-Z]+)[0-9]+"[^>]*><f[^>]*>[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_STYLED_VALUE = re.compile(rb'<c r="([A-Z]+)[0-9]+" s="([0-9]+)"(?: t="n")?><v>')


class Merge(Struct, frozen=True):
    """A cell that is merged down a column. Places count from 0."""

    column: int
    first_row: int
    last_row: int


def is_open_document(content: bytes) -> bool:
    """Whether a workbook is an .ods file."""
    return _has_part(content, "content.xml")


def _has_part(content: bytes, name: str) -> bool:
    return is_zipfile(io.BytesIO(content)) and name in ZipFile(io.BytesIO(content)).namelist()


def open_document_merges(content: bytes, sheet: str) -> list[Merge]:
    """The cells of an .ods sheet that span several rows."""
    markup = ZipFile(io.BytesIO(content)).read("content.xml")
    merges: list[Merge] = []
    if b"number-rows-spanned" not in markup:
        return merges
    row = 0
    for _, element in iterparse(io.BytesIO(markup)):
        if element.tag == f"{_TABLE}table-row":
            column = 0
            for cell in element:
                if (rows := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    merges.append(Merge(column, row, row + rows - 1))
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            row += int(element.get(f"{_TABLE}number-rows-repeated", 1))
            element.clear()
        elif element.tag == f"{_TABLE}table":
            if element.get(f"{_TABLE}name") == sheet:
                break
            merges = []
            row = 0
    return merges


def uncalculated_columns(content: bytes, sheet: str) -> set[int]:
    """The columns of an .xlsx sheet, counted from 0, in which a formula has no stored result."""
    letters = set(_FORMULA_WITHOUT_VALUE.findall(_excel_sheet(content, sheet)))
    return set(map(_column_number, letters))


def zero_padded_columns(content: bytes, sheet: str) -> dict[int, int]:
    """The columns of an .xlsx sheet that have a number format such as 00000, each with its digits."""
    if not _has_part(content, "xl/styles.xml"):
        return {}
    styles = fromstring(ZipFile(io.BytesIO(content)).read("xl/styles.xml"))
    digits = {
        each.get("numFmtId"): len(code)
        for each in styles.findall("{*}numFmts/{*}numFmt")
        if re.fullmatch("0{4,15}", code := each.get("formatCode", ""))
    }
    if not digits:
        return {}
    by_style = [digits.get(each.get("numFmtId")) for each in styles.findall("{*}cellXfs/{*}xf")]
    return {
        _column_number(letters): width
        for letters, style in sorted(set(_STYLED_VALUE.findall(_excel_sheet(content, sheet))))
        if int(style) < len(by_style) and (width := by_style[int(style)])
    }


def _excel_sheet(content: bytes, sheet: str) -> bytes:
    """The XML of a sheet, or nothing if the workbook is of another kind."""
    if not _has_part(content, "xl/workbook.xml") or not _has_part(content, "xl/_rels/workbook.xml.rels"):
        return b""
    archive = ZipFile(io.BytesIO(content))
    entries = fromstring(archive.read("xl/workbook.xml")).findall(".//{*}sheet")
    entry = next(each for each in entries if each.get("name") == sheet)
    key = next((value for name, value in entry.items() if name.endswith("}id")), None)
    links = {
        each.get("Id"): each.get("Target", "")
        for each in fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    part = "xl/" + links.get(key, "").removeprefix("/xl/")
    return archive.read(part) if part in archive.namelist() else b""


def _column_number(letters: bytes) -> int:
    """0 for A, 26 for AA."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
