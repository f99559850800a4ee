"""The text of a model file: laid out for a reader, with a checksum that doesn't depend on the layout."""

import json
import zlib
from typing import Any

import msgspec

_WIDTH = 130
_ITEMS_A_LINE = 6


def checksum(text: str | bytes) -> str:
    """Of everything but the checksum itself. Spacing, the order of keys and 1.0 for 1 don't count."""
    content = json.loads(text, parse_int=float, parse_float=lambda digits: float(digits) + 0.0)
    content.pop("checksum", None)
    return f"{zlib.crc32(json.dumps(content, sort_keys=True, separators=(',', ':')).encode()):08x}"


def laid_out(value: Any, margin: bytes = b"\n") -> bytes:
    """JSON with whatever is short on one line, and long lists of numbers or names in rows."""
    if not isinstance(value, dict | list | tuple):
        return msgspec.json.encode(value)
    if len(value) <= _WIDTH // 3 and len(line := _one_line(value)) + len(margin) <= _WIDTH:
        return line
    inner = margin + b"  "
    if isinstance(value, dict):
        parts = [_one_line(str(key)) + b": " + laid_out(item, inner) for key, item in value.items()]
    elif isinstance(value[0], dict | list | tuple) or (isinstance(value[0], str) and len(value[0]) > _WIDTH):
        parts = [laid_out(item, inner) for item in value]
    else:
        starts = range(0, len(value), _ITEMS_A_LINE)
        parts = [_one_line(value[start : start + _ITEMS_A_LINE])[1:-1] for start in starts]
    opening, closing = (b"{", b"}") if isinstance(value, dict) else (b"[", b"]")
    return opening + inner + (b"," + inner).join(parts) + margin + closing


def _one_line(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=0)
