"""Completes the two reference pages as the site is built, from the docstrings and from `--help`."""

import inspect
import os
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from unittest import mock

import oddsmith as od
from oddsmith.cli.catalogue import COMMANDS
from oddsmith.cli.parser import parser_of
from oddsmith.present.charts.accessors import ModelCharts, ScoreCharts

# Users call the methods of these classes. The methods of the others serve oddsmith itself.
_WITH_METHODS = (od.Model, od.Scores, od.Monitor, od.PenaltyPath, ModelCharts, ScoreCharts)
_MADE_BY_USERS = (od.ElasticNet, od.Frequency, od.Impute, od.Lasso, od.Ridge, od.Sampling, od.Split)
_WIDTH = 100
_ARGUMENT = re.compile(r"^(?=[a-z])(\w+(?:, \w+)*): ", re.MULTILINE)


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """The hook that MkDocs calls with each page's text."""
    # A table's cell must escape a bar for GitHub, as in `(1 \| site)`, but MkDocs would show the backslash.
    markdown = re.sub(r"^\|.*", lambda row: row[0].replace("\\|", "|"), markdown, flags=re.MULTILINE)
    entries = {"api.md": python_entries, "commands.md": command_entries}.get(page.file.src_uri)
    return "\n\n".join([markdown, *entries()]) if entries else markdown


def command_entries() -> Iterator[str]:
    """Each command's help."""
    for name in COMMANDS:
        with mock.patch.dict(os.environ, COLUMNS=str(_WIDTH), NO_COLOR="1"):
            usage = parser_of(name).format_help()
        yield f"## {name}\n\n```text\n{usage}```"


def python_entries() -> Iterator[str]:
    """Each public function, then each public class with its members."""
    public = {f"od.{name}": getattr(od, name) for name in sorted(od.__all__)}
    classes = {name: each for name, each in public.items() if inspect.isclass(each)}
    errors = {name: each for name, each in classes.items() if issubclass(each, Exception)}
    yield "## Functions"
    for name, function in public.items():
        if name not in classes:
            yield _entry(name, function)
    for name in sorted(classes.keys() - errors.keys(), key=_main_classes_first):
        yield from _class_entries(name, classes[name])
    yield from _class_entries("model.chart", ModelCharts)
    yield from _class_entries("scores.chart", ScoreCharts)
    yield "## Errors"
    for name, error in errors.items():
        yield _entry(name, error)


def _main_classes_first(name: str) -> tuple[bool, str]:
    return name not in ("od.Model", "od.Scores"), name


def _class_entries(name: str, owner: type) -> Iterator[str]:
    yield f"## {name}"
    if owner in _MADE_BY_USERS:
        yield _call(name, owner)
        yield _prose(owner)
        return
    yield _prose(owner)
    for member, value in vars(owner).items():
        is_method = inspect.isfunction(value) and owner in _WITH_METHODS
        if not member.startswith("_") and (is_method or isinstance(value, property | cached_property)):
            yield _entry(f"{name.removeprefix('od.')}.{member}", value)


def _entry(name: str, value: Any) -> str:
    call = _call(name, value) if inspect.isfunction(value) else ""
    return f"### {name}\n\n{call}\n\n{_prose(value)}"


def _call(name: str, function: Any) -> str:
    """The signature as a user would write it, without types."""
    parameters = inspect.signature(function).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    text = textwrap.fill(f"{name}{inspect.Signature(plain)}", _WIDTH, subsequent_indent="    ")
    return f"```python\n{text}\n```"


def _prose(value: Any) -> str:
    """A docstring as Markdown, with its lines of `argument: meaning` as a list."""
    paragraphs = []
    for paragraph in (inspect.getdoc(value) or "").split("\n\n"):
        text = textwrap.dedent(paragraph.removeprefix("Args:\n").removeprefix("Attributes:\n"))
        paragraphs.append(_ARGUMENT.sub(r"- `\1`: ", text) if _ARGUMENT.match(text) else paragraph)
    return "\n\n".join(paragraphs)
