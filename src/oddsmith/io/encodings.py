"""From a file's bytes to its text."""

import re

from oddsmith.base.errors import DataError
from oddsmith.base.words import option
from oddsmith.notes.note import Note, TextNote

WINDOWS = "cp1252"

# Only bytes past ASCII tell encodings apart, so the sample starts at the first word that has one. It ends
# with four plain bytes at a multiple of four, which can't be inside a character in any of the encodings.
_FIRST_TELLING = re.compile(rb"[\x80-\xff]")
_SAMPLE = re.compile(rb".{16384}(?:.{4}){0,4096}?[\0-\x7f]{4}|.*", re.DOTALL)
# An accented letter or a mark of punctuation in UTF-8, between plain characters; or UTF-8's signature.
_UTF8 = re.compile(rb"[\0-\x7f](?:[\xc2\xc3]|\xe2\x80)[\x80-\xbf][\0-\x7f]|\A\xef\xbb\xbf")
_BETWEEN_WORDS = re.compile(r"[\0-@\[-`{-\x7f\xa0]")
# No Western word lacks plain letters, or has a symbol inside. Other alphabets look so in Windows-1252.
_GARBLED = re.compile(
    r"^(?=.*[À-ÿ])[^A-Za-z]{3,}$|[^\W\d][ƒ†‡ˆ‰˜¡-©¬¯³¹¼-¿Ÿ][a-zà-ÿ]{2}|[a-zà-ÿ]Ÿ"  # noqa: RUF001
)


def find_encoding(data: bytes, name: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252. Detectors can't tell other code pages apart in a table."""
    telling = None if data.isascii() else _FIRST_TELLING.search(data)
    if telling is None:
        return "utf_8"
    from charset_normalizer import from_bytes

    sample = next(_SAMPLE.finditer(data, max(telling.start() - 20, 0)))[0]
    # Tables are full of symbols, so no amount of them counts against an encoding.
    known = ["utf_8", "utf_16", "utf_32", WINDOWS]
    matches = from_bytes(sample, cp_isolation=known, threshold=100, preemptive_behaviour=False)
    best = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if best is not None and best.encoding in ("utf_16", "utf_32"):
        return best.encoding
    # A file that is only partly UTF-8 is taken for that, so that decoding names the line that isn't.
    if (best is not None and "utf_8" in best.could_be_from_charset) or _UTF8.search(data):
        return "utf_8"
    if best is None or b"\0" in sample:
        raise _not_text(name)
    _check_western(str(best), name)
    return WINDOWS


def _check_western(sample: str, name: str) -> None:
    """Nearly any bytes can be read as Windows-1252, so it is the outcome that shows a mistake."""
    words = {word for word in _BETWEEN_WORDS.split(sample) if not word.isascii()}
    garbled = sorted(filter(_GARBLED.search, words))
    if len(garbled) > len(words) / 5:
        raise DataError(
            f'{name} isn\'t UTF-8, and in Windows-1252 it would have words like "{garbled[0]:.40}". Name its '
            f"encoding, such as {option('encoding', 'cp1250')} for Central Europe, cp1251 for Cyrillic or "
            f"mac_roman for an old Mac. If that word is right, it is {WINDOWS}."
        )


def decoded(data: bytes, encoding: str, name: str, lines_before: int = 0) -> str:
    """The text, with plain line ends."""
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        readable = data[: getattr(error, "start", 0)].decode(encoding, errors="replace")
        line = lines_before + readable.count("\n") + 1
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
    text = text.removeprefix("\ufeff").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def encoding_notes(found: str, name: str) -> tuple[Note, ...]:
    """Only Windows-1252 can be found in error."""
    if found != WINDOWS:
        return ()
    message = (
        f"{name} isn't UTF-8, so it is read as Windows-1252. If letters look wrong, name its encoding, "
        f"such as {option('encoding', 'cp1250')}"
    )
    return (TextNote(kind="encoding", columns=(), text=message),)


def _not_text(name: str) -> DataError:
    return DataError(
        f"{name} isn't text in UTF-8, UTF-16 or Windows-1252, or has NUL bytes. If it is a table, name its "
        f"encoding, such as {option('encoding', 'shift_jis')} or utf-16-le."
    )
