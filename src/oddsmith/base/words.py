"""Small pieces of wording that messages share."""

import shlex
from collections.abc import Sequence
from contextvars import ContextVar

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)


def option(name: str, value: object) -> str:
    """An option as its user would type it: `event="bad"` in Python, `--event bad` in a shell."""
    if not on_command_line.get():
        return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    if value is True:
        return flag
    if isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    return f"{flag} {shlex.quote(str(value))}"


def amount(count: float) -> str:
    """A count with thousands marks; weights can make it fractional."""
    return f"{count:,.0f}" if float(count).is_integer() else f"{count:,.2f}"


def counted(count: float, singular: str, plural: str | None = None) -> str:
    """A count with its noun: "1 row", "4,039 rows"."""
    return f"{amount(count)} {singular if count == 1 else plural or singular + 's'}"


def listed(items: Sequence[str], most: int = 6, joiner: str = "and") -> str:
    """Items as a phrase, cut short after `most`: "a, b and 12 more"."""
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} {joiner} {shown[-1]}"
