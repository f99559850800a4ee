"""The text of a model file: laid out for a reader, with a checksum that doesn't depend on the layout."""

import json
import zlib
from typing import Any

import msgspec

_WIDTH = 130
_ITEMS_PER_LINE = 6


def checksum(text: str | bytes) -> str:
    """The CRC-32 of everything but the checksum. Spacing, the order of keys and 1.0 for 1 don't count."""
    # Adding zero turns -0.0 into 0.0.
    content = json.loads(text, parse_int=float, parse_float=lambda digits: float(digits) + 0.0)
    content.pop("checksum", None)
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return f"{zlib.crc32(canonical.encode()):08x}"


def laid_out(value: Any, margin: bytes = b"\n") -> bytes:
    """JSON with whatever is short on one line, and long lists of numbers or names in rows."""
    if not isinstance(value, dict | list | tuple):
        return msgspec.json.encode(value)
    # Each item takes at least three characters, so a longer list needn't be tried.
    if len(value) <= _WIDTH // 3:
        line = _one_line(value)
        if len(line) + len(margin) <= _WIDTH:
            return line

    inner = margin + b"  "
    separator = b"," + inner
    if isinstance(value, dict):
        lines = [_one_line(str(key)) + b": " + laid_out(item, inner) for key, item in value.items()]
        return b"{" + inner + separator.join(lines) + margin + b"}"
    if _needs_a_line(value[0]):
        lines = [laid_out(item, inner) for item in value]
    else:
        starts = range(0, len(value), _ITEMS_PER_LINE)
        lines = [_one_line(value[start : start + _ITEMS_PER_LINE])[1:-1] for start in starts]
    return b"[" + inner + separator.join(lines) + margin + b"]"


def _needs_a_line(item: Any) -> bool:
    return isinstance(item, dict | list | tuple) or (isinstance(item, str) and len(item) > _WIDTH)


def _one_line(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=0)
