"""Finds columns by name."""

from collections.abc import Sequence

from oddsmith.base.errors import DataError
from oddsmith.base.words import listed
from oddsmith.columns.spellings import level_key


def match_column(names: Sequence[str], wanted: str) -> str | None:
    """The name itself, or the only one that differs from it just in letter case or surrounding spaces."""
    if wanted in names:
        return wanted
    matches = _alike(names, wanted)
    return matches[0] if len(matches) == 1 else None


def find_column(names: Sequence[str], wanted: str, purpose: str = "") -> str:
    """`match_column`, or an error with the nearest names. `purpose` is a noun, such as "the weights"."""
    for_purpose = f" for {purpose}" if purpose else ""
    if not isinstance(wanted, str):
        raise DataError(f"Name the column{for_purpose} with text, not {wanted!r:.60}.")
    if (name := match_column(names, wanted)) is not None:
        return name
    sought = f'"{wanted}"{for_purpose}'
    if alike := _alike(names, wanted):
        raise DataError(f"{listed(_quoted(alike))} all match the column {sought}. Spell one exactly.")
    if nearest := nearest_names(names, wanted):
        raise DataError(f"There is no column {sought}. Did you mean {listed(_quoted(nearest), joiner='or')}?")
    raise DataError(f"There is no column {sought}. The columns are {listed(_quoted(names), most=12)}.")


def nearest_names(names: Sequence[str], wanted: str) -> list[str]:
    """Up to three names that `wanted` may be a misspelling or a part of."""
    from difflib import get_close_matches

    by_key = {level_key(name): name for name in names}
    key = level_key(wanted)[:200]
    close = get_close_matches(key, by_key) or [other for other in by_key if len(key) > 2 and key in other]
    return [by_key[other] for other in close[:3]]


def _alike(names: Sequence[str], wanted: str) -> list[str]:
    key = level_key(wanted)
    return [name for name in names if level_key(name) == key]


def _quoted(names: Sequence[str]) -> list[str]:
    return [f'"{name}"' for name in names]
