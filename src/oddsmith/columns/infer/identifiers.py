"""Tells the columns that name or count rows from those that describe them."""

import re
from typing import Literal

import polars as pl

from oddsmith.columns.levels import is_text

IdentifierKind = Literal["identifier", "repeated identifier", "row counter"]

_SUBJECTS = (
    "patient|subject|subj|participant|person|customer|cust|client|user|member|employee|emp|student|account"
    "|acct|household|respondent|applicant|passenger|animal|individual|donor|borrower|visitor|family"
)
_RECORDS = (
    "case|record|order|transaction|loan|policy|claim|invoice|sample|session|encounter|application|serial"
)
_PLACES = (
    "home|work|office|billing|bill|shipping|ship|mailing|mail|delivery|address|addr|residence|resident|res"
    "|store|shop|branch|site|property|school|hospital|provider|merchant|merch|seller|buyer|business|origin"
    "|destination|dest|pickup|dropoff|start|end|from|to|birth|current|state|county|incident|insured|us|uk"
)
# These match a name's words, in lower case and joined by single spaces.
_IDENTIFIER = re.compile(
    r"(.* )?(id|uid|uuid|guid|identifier|mrn|ssn)( (no|nr|num|number|code|\d+))?"
    rf"|(sk )?id .+|({_SUBJECTS}|{_RECORDS}) ?(id|key|no|nr|nbr|num|number)|u?subjid|({_SUBJECTS}) code"
)
_SUBJECT = re.compile(rf"id|(.* )?({_SUBJECTS}|mrn|ssn).*")
_BARE_SUBJECT = re.compile(_SUBJECTS)
_COUNTER = re.compile(
    r"|unnamed \d+( \d+)?|index level \d+|level 0|index|idx|row ?(names?|index|id|no|nr|num|number)?"
    r"|obs(ervation)?|no|nr|s ?no|s[lr] no|seqn?|serial|record|case|line"
)
_MEASURE = re.compile(
    r"(.* )?(dose|dosage|age|time|year|month|week|day|hour|minute|second|period|step|trial|rank|score|level"
    r"|size|weight|height|length|distance|temp|temperature|amount|price|value|[txz])s?( .*)?"
)
_POSTAL_CODE = re.compile(
    rf"(({_SUBJECTS}|{_PLACES}) )*"
    r"(zip|zip ?code|zip cd|post ?code|postal|postal ?code|postal cd|code postal|c[oó]digo postal"
    r"|pin ?code|plz|postleitzahl|postnummer|cep|zcta|fips|fips code)( \d)?"
)
_POSTAL_HINT = re.compile("zip|post|pin|plz|cep|zcta|fips", re.IGNORECASE)


def identifier_kind(series: pl.Series) -> IdentifierKind | None:
    """Whether a column names rows or subjects instead of describing them, so that `.` leaves it out."""
    words = name_words(series.name)
    if words.startswith(("index level", "null dask index")):  # A pandas index, as Parquet and Arrow keep it.
        return "identifier"
    if len(series) < 3 or not (is_text(series) or series.dtype.is_numeric()):
        return None
    if names_identifier(series.name):
        return _named_identifier(series, words)
    if is_text(series):
        return "identifier" if _nearly_distinct(series) else None
    return "row counter" if _counts_rows(series, words) else None


def may_count_rows(head: pl.Series) -> bool:
    """Whether a column of numbers that starts like this could turn out to be an identifier or row counter."""
    if names_identifier(head.name) or names_counter(head.name):
        return True
    return head[0] in (0, 1) and bool((head.diff() == 1).all())


def names_identifier(name: str) -> bool:
    """Whether a name alone, such as patient_id, suggests an identifier."""
    words = name_words(name)
    return bool(_IDENTIFIER.fullmatch(words) or _BARE_SUBJECT.fullmatch(words))


def names_postal_code(name: str) -> bool:
    """Whether a name is like zip or home_postcode. zip_income and income_by_zip are numbers about a place."""
    return _POSTAL_HINT.search(name) is not None and _POSTAL_CODE.fullmatch(name_words(name)) is not None


def name_words(name: str) -> str:
    """A name's words in lower case, split at capitals too: patientID is patient id."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)).lower()


def _named_identifier(series: pl.Series, words: str) -> IdentifierKind | None:
    """Whether the values bear out a name that suggests an identifier."""
    present = series.drop_nans().drop_nulls()
    if not is_text(series) and not _whole(present):
        return None
    distinct = present.n_unique()
    if distinct <= 2:  # A flag, such as has_id.
        return None
    if distinct == len(present):
        return "identifier"
    if _BARE_SUBJECT.fullmatch(words):
        # A "subject" may be mathematics, and a "household" a number of people.
        coded = not is_text(series) or present.head(100).cast(str).str.contains(r"\d").all()
        return "repeated identifier" if distinct > 50 or (coded and distinct >= 15) else None
    # region_id with a handful of values is a category.
    many = distinct > 50 or distinct >= max(10, len(present) / 20)
    return "repeated identifier" if many or (_SUBJECT.fullmatch(words) and distinct >= 5) else None


def _nearly_distinct(series: pl.Series) -> bool:
    """Whether nine in ten values are distinct. The head settles most columns."""
    for part in (series.head(4096), series):
        present = part.drop_nulls()
        if present.n_unique() < 0.9 * len(present):
            return False
    return len(present) >= 10


def names_counter(name: str) -> bool:
    """Whether a name, such as index or row_number, suggests a row counter."""
    # "X" and "...1" are what R calls a column without a name.
    return _COUNTER.fullmatch(name_words(name)) is not None or name in ("X", "...1")


def _counts_rows(series: pl.Series, words: str) -> bool:
    """Whether a column of numbers is a row counter, by its name and its values."""
    if names_counter(series.name):
        if series.has_nulls() or not _whole(series):
            return False
        if words.startswith("unnamed") or not words:
            return series.n_unique() > max(2, len(series) / 20)
        if words in ("x", "index"):  # These may be measurements, so they must count from the start.
            return series.min() in (0, 1) and series.n_unique() == len(series)
        return series.n_unique() == len(series)
    # A short run may well be a designed experiment, such as doses 1 to 20.
    if len(series) < 50 or series[0] not in (0, 1) or series[-1] != series[0] + len(series) - 1:
        return False
    return not _MEASURE.fullmatch(words) and not series.has_nulls() and (series.diff() == 1).all()


def _whole(series: pl.Series) -> bool:
    return series.dtype.is_integer() or (series % 1 == 0).all()
