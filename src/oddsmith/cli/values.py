"""Reads the values of options from their text."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Sequence


def number(text: str) -> float:
    """A finite number."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ArgumentTypeError(f"{text!r:.60} isn't a number. Write it as in 0.5, with a decimal point.")
    return value


def share(text: str) -> float:
    """A fraction, or a percent with its sign."""
    if re.fullmatch(r"[0-9.]+%", text):
        return float(f"{number(text[:-1])!r}e-2")  # Dividing by 100 would round twice.
    return number(text)


def count_or_share(text: str) -> float:
    """A whole number, or else a share."""
    return whole(0)(text) if text.isdecimal() else share(text)


def whole(least: int) -> Callable[[str], int]:
    """A reader of whole numbers from `least`."""

    def read(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and int(text) >= least):
            raise ArgumentTypeError(f"{text!r:.60} isn't a whole number from {least}.")
        return int(text)

    return read


def words(text: str) -> list[str]:
    """A list with commas between its items."""
    return [word.strip() for word in text.split(",")]


def lines(text: str) -> list[int]:
    """Line numbers, counted from 1."""
    return [whole(1)(word) for word in words(text)]


def numbers(text: str) -> list[float]:
    """A list of numbers."""
    return [number(word) for word in words(text)]


def point_scale(text: str) -> list[float]:
    """The base points, their odds, and the points that double the odds."""
    if len(words(text)) != 3:
        raise ArgumentTypeError(
            f"{text!r:.60} isn't three numbers. Give the base, odds and double: 600,50,20"
        )
    return numbers(text)


def thresholds(text: str) -> list[float | str]:
    """Numbers; or text for the library to read, such as "logit 2.5" or the name of a rating."""
    return [_threshold(word) for word in words(text)]


def _threshold(word: str) -> float | str:
    try:
        return share(word)
    except ArgumentTypeError:
        if re.fullmatch(r"[0-9.;% ]*", word):
            raise
        return word


def sheet(text: str) -> str | int:
    """A sheet's number, or else its name."""
    return int(text) if text.isdecimal() and len(text) < 4 else text


def group(text: str) -> tuple[str, tuple[int, ...] | None]:
    """A name and an optional shape, as in pixel=28x28."""
    name, _, shape = text.partition("=")
    if not name or not re.fullmatch(r"([0-9]{1,9}(x[0-9]{1,9})*)?", shape.lower()):
        raise ArgumentTypeError(f"{text!r:.60} isn't a name and a shape. Write it as in pixel=28x28.")
    return name, tuple(map(int, shape.lower().split("x"))) if shape else None


def step(text: str) -> tuple[str, float | str | tuple[float | str, float | str]]:
    """A column and the step of its odds ratio, as in Income=100, Age=30:40 or Age=range."""
    name, _, size = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"{text!r:.60} names no column. Write Income=100, Age=30:40 or Age=range.")
    if size in ("range", "round"):
        return name, size
    start, colon, stop = size.partition(":")
    if colon:
        return name, (number_or_text(start), number_or_text(stop))
    return name, number(size)


def change(text: str) -> tuple[str, float | str, float | str]:
    """A column and two of its values, as in Age=30:40 or Home=owner:rent."""
    name, _, both = text.partition("=")
    start, _, stop = both.partition(":")
    if not (name and start and stop):
        raise ArgumentTypeError(f"{text!r:.60} isn't a column and two values. Write it as in Age=30:40.")
    return name, number_or_text(start), number_or_text(stop)


def exposure(text: str) -> tuple[str, list[float | str] | None]:
    """A column and perhaps some of its values, as in Home or Age=30,40,50."""
    name, sign, given = text.partition("=")
    return name, [number_or_text(word) for word in words(given)] if sign else None


def setting(text: str) -> tuple[str, float | str]:
    """A column and a value, as in Home=rent."""
    name, _, value = text.partition("=")
    if not (name and value):
        raise ArgumentTypeError(f"{text!r:.60} isn't a column and a value. Write it as in Home=rent.")
    return name, number_or_text(value)


def named_text(text: str) -> tuple[str, str]:
    """A column and some words, as in "age=Age, years"."""
    name, _, label = text.partition("=")
    if not (name and label):
        raise ArgumentTypeError(
            f'{text!r:.60} isn\'t a column and its label. Write it as in "age=Age, years".'
        )
    return name, label


def number_or_text(text: str) -> float | str:
    """A number if the text is one, and else the text."""
    try:
        return number(text)
    except ArgumentTypeError:
        return text


def some_of(known: Sequence[str]) -> Callable[[str], list[str]]:
    """Names with commas between them. They come back with underscores, as the calls and JSON spell them."""

    def read(text: str) -> list[str]:
        names = [word.lower().replace("_", "-") for word in words(text)]
        for name in names:
            if name not in known:
                raise ArgumentTypeError(f"There is no table {name!r:.60}. Choose from {', '.join(known)}.")
        return [name.replace("-", "_") for name in names]

    return read
