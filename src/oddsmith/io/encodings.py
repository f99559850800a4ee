"""From a file's bytes to its text. Unless the user names the encoding, charset-normalizer detects it."""

import math

from oddsmith.base.errors import DataError
from oddsmith.base.words import option

UTF_8 = "utf_8"
WINDOWS = "cp1252"

# In order of preference. In a table's few words, a detector can't tell other code pages from Windows-1252.
_CANDIDATES = [UTF_8, "utf_16", "utf_32", WINDOWS]
# On charset-normalizer's scale of garbled text, Swedish place names reach 0.8, and Cyrillic is near 2.
_MOST_CHAOS = 1.5


def detect_encoding(sample: bytes, name: str) -> str:
    """The encoding of a sample of the file `name`: UTF-8, UTF-16, UTF-32 or Windows-1252."""
    from charset_normalizer import from_bytes

    # Tables are full of symbols, so no amount of them may rule out Unicode.
    matches = from_bytes(sample, cp_isolation=_CANDIDATES, threshold=math.inf, preemptive_behaviour=False)
    match = min(matches, key=lambda match: _CANDIDATES.index(match.encoding), default=None)
    if match is not None and match.encoding != WINDOWS:
        return match.encoding
    if _is_mostly_utf_8(sample):
        return UTF_8  # Decoding then names the stray line. Read otherwise, one level would become two.
    if match is None or match.chaos > _MOST_CHAOS:
        raise _not_text(name)
    return WINDOWS


def _is_mostly_utf_8(sample: bytes) -> bool:
    """Whether most of the bytes past ASCII form characters of UTF-8."""
    in_utf_8 = len(sample.decode(UTF_8, "ignore").encode())
    return in_utf_8 - len(sample.decode("ascii", "ignore")) > len(sample) - in_utf_8


def decode(data: bytes, encoding: str, name: str, lines_before: int = 0) -> str:
    """The text, with plain line ends. An error names the first line that isn't text."""
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        start = error.start if isinstance(error, UnicodeDecodeError) else 0
        line = lines_before + data[:start].decode(encoding, errors="replace").count("\n") + 1
        raise DataError(
            f"Line {line:,} of {name} isn't {encoding.replace('_', '-')} text. If the rest is, correct that "
            f"line. Otherwise name the file's encoding, such as {option('encoding', WINDOWS)}"
        ) from None
    if "\0" in text:
        if text.count("\0") > len(text) / 4:
            raise _not_text(name)
        line = lines_before + text.count("\n", 0, text.index("\0")) + 1
        raise DataError(
            f"Line {line:,} of {name} has a NUL byte, which isn't text. Check that the file is a table and "
            "isn't damaged, and remove any such bytes."
        )
    # A byte-order mark may start the text, and DOS's mark may end it.
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _not_text(name: str) -> DataError:
    return DataError(
        f"{name} isn't text in UTF-8 or UTF-16, and doesn't look like Windows-1252. If it is a table, name "
        f"its encoding, such as {option('encoding', WINDOWS)}, cp1251, shift_jis or utf-16-le."
    )
