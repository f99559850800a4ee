"""Small pieces of wording that messages share."""

import shlex
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar

on_command_line: ContextVar[bool] = ContextVar("on_command_line", default=False)
# Where options are pressed and not typed, this gives the words on an option's button, if it has one.
button_for: ContextVar[Callable[[str, object], str | None] | None] = ContextVar("button_for", default=None)


def spelt(in_python: str, in_a_shell: str) -> str:
    """Whichever of two wordings its reader can act on."""
    return in_a_shell if on_command_line.get() else in_python


def option(name: str, value: object) -> str:
    """An option as its user would type it: `event="bad"` in Python, `--event bad` in a shell."""
    if (find_button := button_for.get()) and (button := find_button(name, value)):
        return button
    if not on_command_line.get():
        return f'{name}="{value}"' if isinstance(value, str) else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return flag if value else f"--no-{flag[2:]}"
    if isinstance(value, dict):
        return " ".join(option(name, f"{key}={','.join(map(str, items))}") for key, items in value.items())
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


def printable(text: str) -> str:
    """Text with its control characters spelt out, so that a terminal shows them and doesn't obey them."""
    if text.isprintable():
        return text
    # Persian and Indic words, and emoji, are spelt with the two joiners.
    return "".join(
        each if each.isprintable() or each in "\xa0\u202f\u200c\u200d" else ascii(each)[1:-1] for each in text
    )


def for_terminal(text: str) -> str:
    """Printable text, with an escape for each character that standard output's encoding lacks."""
    text = printable(text)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text if text.isascii() else text.encode(encoding, "backslashreplace").decode(encoding)
