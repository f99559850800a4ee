"""What single words mean in a table: the same level, missing, true or false."""

import math
import unicodedata
from collections.abc import Collection

# Never a real level, apart from the exceptions in `missing_spellings`.
MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "n.a", "n/d", "nan", "null", "(null)", "<null>", "<na>", "\\n", "missing"}
    | {"(missing)", "(blank)", "not available", "?", "??", "???", ".", "..", "...", "-", "--", "---"}
    | {"\u2013", "\u2014", "#n/a", "#na", "#null!", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#nv"}
)
# Missing among numbers and dates, but often a real answer among text: "none, mild, severe".
VAGUE_WORDS = frozenset({"none", "nil", "unknown", "unk", "undefined", "nat", "blank", "empty", "nd", "*"})
ABSENT_WORDS = MISSING_WORDS | VAGUE_WORDS

NO_BREAK_SPACES = "\xa0\u202f"
PLAIN_SPACES = str.maketrans(NO_BREAK_SPACES, "  ")

TRUTH = dict.fromkeys(("true", "t", "yes", "y"), True) | dict.fromkeys(("false", "f", "no", "n"), False)


def caseless(name: str) -> str:
    """What is left of a name without letter case, surrounding spaces, or the coding of accents."""
    return unicodedata.normalize("NFC", name.strip().lower())


def level_key(name: str) -> str:
    """A `caseless` name in which every kind of space is a plain one."""
    return name.strip().lower() if name.isascii() else caseless(name).translate(PLAIN_SPACES)


def number_name(value: float) -> str:
    """A number as a level's name: "1", never "1.0"."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return str(value)


def number_in(text: str) -> float | None:
    """The number that a name spells, if it spells one. Whole numbers keep all their digits."""
    if "_" in text or len(text) > 40 or text.rstrip()[-4:-3] == ",":  # 1,000 has two readings.
        return None
    try:
        number = int(text) if text.strip().isdecimal() else float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def missing_spellings(values: Collection[str]) -> list[str]:
    """Those of a text column's distinct values that stand for no value."""
    found = [value for value in values if level_key(value) in MISSING_WORDS]
    if not found:
        return found
    others = {value.strip() for value in values if level_key(value) not in MISSING_WORDS}
    signs = bool(others & {"+", "++", "+/-"})
    return [
        value
        for value in found
        if not (signs and set(value.strip()) == {"-"})
        and not (level_key(value) == "na" and _among_codes(value.strip(), others))
    ]


def _among_codes(spelling: str, others: set[str]) -> bool:
    """Beside EU and APAC, NA is North America. Beside M and F, or rent and owner, it is missing."""
    keys = {level_key(other) for other in others}
    if not keys or keys <= TRUTH.keys():
        return False
    if not all(2 <= len(key) <= 5 and key.isalpha() for key in keys):
        return False
    if all(key.upper() in others for key in keys):
        return min(map(len, keys)) <= 4
    return not spelling.isupper() and min(map(len, keys)) == 2 and not keys & TRUTH.keys()
