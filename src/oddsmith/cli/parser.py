"""Reads a command line, and answers a mistake in it with the nearest thing that exists."""

import re
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NoReturn

from oddsmith.base.errors import DataError
from oddsmith.base.version import __version__
from oddsmith.cli.catalogue import COMMANDS
from oddsmith.cli.results import say


class _Parser(ArgumentParser):
    """Raises a mistake as our own error, where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        message = message.removeprefix("argument ")
        message = message.replace("the following arguments are required:", "missing")
        raise DataError(f"{message[0].upper()}{message[1:].removesuffix('.')}. See: {self.prog} --help")


def parser_of(name: str) -> ArgumentParser:
    """The parser of one command."""
    known = COMMANDS[name]
    parser = _Parser(
        prog=f"oddsmith {name}",
        usage=" ".join(filter(None, ["%(prog)s", known.usage, "[options]"])),
        description=f"{known.purpose}.\n\nExample:\n  oddsmith {name} {known.example}",
        formatter_class=partial(RawDescriptionHelpFormatter, max_help_position=28),
        allow_abbrev=False,
    )
    parser.set_defaults(command=name)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    known.add_arguments(parser)
    return parser


def overview() -> str:
    """What `oddsmith --help` prints."""
    width = max(map(len, COMMANDS)) + 2
    lines = [f"  {name:<{width}}{known.purpose}" for name, known in COMMANDS.items()]
    return "\n".join(
        [
            "usage: oddsmith COMMAND [options]\n",
            "Logistic regression, from a table to a decision.\n",
            "commands:",
            *lines,
            f"\nExample:\n  oddsmith fit {COMMANDS['fit'].example}\n",
            "For a command's options, run: oddsmith COMMAND --help",
        ]
    )


def parse(arguments: Sequence[str]) -> Namespace:
    """The options of one command. Help and the version are printed here, and end the program."""
    name, *rest = arguments or ["--help"]
    if name == "help" and rest:
        name = rest[0]
        rest = ["--help"]
    if name in ("-h", "--help", "help", "--version"):
        say(f"oddsmith {__version__}" if name == "--version" else overview())
        sys.exit(0)
    if name not in COMMANDS:
        raise DataError(f"There is no command {name!r:.60}.{_nearest(name, COMMANDS)} See: oddsmith --help")
    parser = parser_of(name)
    words = _with_negatives_attached(rest)
    parsed, unknown = parser.parse_known_args(words)
    parsed.arguments = words  # A report offers them again, with another threshold.
    if flag := next((word.partition("=")[0] for word in unknown if word.startswith("--")), None):
        flags = re.findall(r"--[a-z-]+", parser.format_help())
        parser.error(f"{name} has no option {flag:.60}.{_nearest(flag, flags)}")
    if unknown:
        parser.error(f"{' '.join(unknown)!r:.80} is left over. Put quotes around a formula, rule or pattern")
    return parsed


def _nearest(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f" The nearest is {match}." for match in get_close_matches(word, known, 1))


def _with_negatives_attached(arguments: Sequence[str]) -> list[str]:
    """argparse would take a value such as -2,0,2 for an option."""
    words: list[str] = []
    for word in arguments:
        if words and re.match(r"-\.?[0-9]", word) and re.fullmatch(r"--[a-z-]+", words[-1]):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words
