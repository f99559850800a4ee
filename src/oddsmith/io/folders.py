"""Lists the files in a folder, or those that match a pattern. Nothing that can't be seen is passed over."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

from oddsmith.base.errors import DataError
from oddsmith.base.output import PathLike

_EVERYTHING = ("**", "*")
_OF_THE_SYSTEM = ("__MACOSX", "lost+found", "$RECYCLE.BIN", "System Volume Information")
_WILDCARD = re.compile(r"[*?\[]")


def names_many(given: PathLike) -> bool:
    """Whether a path is a folder or a pattern. A file's own name is never a pattern."""
    text = os.path.expanduser(given)
    is_pattern = _WILDCARD.search(text) is not None and "://" not in text
    return os.path.isdir(text) or (is_pattern and not os.path.exists(text))


def split_pattern(given: PathLike) -> tuple[Path, tuple[str, ...]]:
    """The folder that a pattern starts from, and its parts from there."""
    pattern = Path(given).expanduser()
    root = next(parent for parent in pattern.parents if os.path.isdir(parent))
    parts = pattern.relative_to(root).parts
    return root, (*parts, "*") if parts[-1] == "**" else parts


def matching_files(root: Path, pattern: Sequence[str] = _EVERYTHING, hidden: str = "._") -> list[Path]:
    """The files under `root` that match, with links followed, and each folder once.

    A wildcard passes over names that start with a `hidden` character, as the marks that writers leave do.
    """
    found = dict(_matches(root, pattern, hidden, frozenset(Path(os.path.realpath(root)).parents)))
    linked = {path for path, is_linked in found.items() if is_linked}
    if not linked:
        return list(found)
    resolved = cache(Path.resolve)
    return once_each(found, lambda path: resolved(path.parent) / path.name, linked)


def once_each(paths: Iterable[Path], target: Callable[[Path], Path], linked: Collection[Path]) -> list[Path]:
    """One path to each target. A link such as "latest" gives way to the name that the target really has."""
    by_target: dict[Path, Path] = {}
    for path in sorted(paths, key=lambda path: path in linked):
        by_target.setdefault(target(path), path)
    return list(by_target.values())


def _matches(
    folder: Path, pattern: Sequence[str], hidden: str, above: frozenset[Path], is_linked: bool = False
) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether a link leads to its folder. A link to a folder `above` would be a loop."""
    part, *rest = pattern
    above |= {folder.resolve()}
    if part == "**":
        yield from _matches(folder, rest, hidden, above, is_linked)
    for entry in _entries(folder):
        if not _is_match(entry.name, part, hidden):
            continue
        path = Path(entry.path)
        if entry.is_symlink():
            _check_link(path)
        if not rest:
            if entry.is_file():
                yield path, is_linked
        elif entry.is_dir() and not (entry.is_symlink() and path.resolve() in above):
            inside = pattern if part == "**" else rest
            yield from _matches(path, inside, hidden, above, is_linked or entry.is_symlink())


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise DataError(
            f"Can't look in the folder {folder}: {error.strerror}. Its rows would be missing, so make "
            "it readable, or give a pattern that leaves it out."
        ) from error


def _is_match(name: str, part: str, hidden: str) -> bool:
    is_column = name[0] == "_" and "=" in name  # As in _year=2024.
    if name[0] in hidden and name[0] != part[0] and not is_column:
        return False
    if name in _OF_THE_SYSTEM:
        return False
    return name == part or fnmatch(name, part)


def _check_link(link: Path) -> None:
    try:
        link.stat()
    except OSError as error:
        raise DataError(
            f"{link} is a link to {os.readlink(link)}, which can't be reached: {error.strerror}. "
            "Its rows would be missing, so mend the link or remove it."
        ) from error
