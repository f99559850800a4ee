"""Lays out findings as HTML for a notebook. It sets no colours, so that it suits light and dark ones."""

from collections.abc import Sequence
from html import escape

from oddsmith.base.words import printable
from oddsmith.present.sections import FactList, Grid, Section
from oddsmith.present.terminal import text_contents

_SIDES = {"<": "left", ">": "right"}


def as_html(sections: Sequence[Section]) -> str:
    """What the terminal would show of the sections, as headings, paragraphs, lists and tables."""
    parts = []
    for section in sections:
        if section.title:
            parts.append(f'<h4 style="margin:1em 0 .3em">{_escaped(section.title)}</h4>')
        for content in text_contents(section):
            if isinstance(content, str):
                parts.append(f'<p style="margin:.3em 0">{_escaped(content)}</p>')
            elif isinstance(content, FactList):
                parts.append(_list(content))
            else:
                parts.append(_table(content))
    # These classes stop MathJax from setting the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">{"".join(parts)}</div>'


def _escaped(text: str) -> str:
    return escape(printable(text))


def _list(fact_list: FactList) -> str:
    items = []
    for fact in fact_list.facts:
        start = f"<b>{_escaped(fact.label)}</b>: " if fact.label else ""
        items.append(f"<li>{start}{_escaped(str(fact.text))}</li>")
    return f'<ul style="margin:.3em 0">{"".join(items)}</ul>'


def _table(grid: Grid) -> str:
    def row(tag: str, texts: Sequence[str]) -> str:
        cells = (
            f'<{tag} style="text-align:{_SIDES[side]};padding:.15em .6em">{_escaped(text)}</{tag}>'
            for side, text in zip(grid.align, texts, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    head = row("th", grid.header)
    body = "".join(row("td", cells) for cells in grid.rows)
    return f'<table style="margin:.5em 0"><thead>{head}</thead><tbody>{body}</tbody></table>'
