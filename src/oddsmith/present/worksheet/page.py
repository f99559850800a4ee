"""Writes the worksheet, and its answer key, as pages that need nothing but themselves."""

import os
from contextlib import ExitStack
from typing import Any

from msgspec import to_builtins

from oddsmith.base.errors import DataError
from oddsmith.base.forks import require_polars
from oddsmith.base.output import PathLike, writing
from oddsmith.present.pages import allowed, assets, check_page_destination, policy, templates, themed
from oddsmith.present.worksheet.alarm import alarm
from oddsmith.present.worksheet.baseline import baseline
from oddsmith.present.worksheet.blanks import in_words, signed
from oddsmith.present.worksheet.counting import CELLS, label_rows, samples, settings
from oddsmith.present.worksheet.curve import REACH, curve
from oddsmith.present.worksheet.exercise import Exercise, make_exercise

_ASSETS = "worksheet/assets"


def worksheet(
    path: PathLike,
    *,
    logits: Any = None,
    labels: Any = None,
    thresholds: Any = None,
    seed: int | None = None,
    key: PathLike | None = None,
) -> None:
    """Write an offline page on which a learner fills in blanks, and has each one checked.

    Give your own `logits`, `labels` (0 or 1) and `thresholds`, or a `seed` for a fresh variant.
    `key` is a second file to write, with every answer filled in.
    """
    require_polars("A worksheet")
    if key is not None and not isinstance(key, str | os.PathLike):
        raise DataError(f'key is {key!r:.60}. Give a file name for the answer key, such as "key.html".')
    destination = check_page_destination(path)
    if key is not None and check_page_destination(key) == destination:
        raise DataError(f"The worksheet and its key are both {key}. Give the key another name.")
    parts = _parts(make_exercise(logits, labels, thresholds, seed))
    pages = {path: _render(parts, is_key=False)}
    if key is not None:
        pages[key] = _render(parts, is_key=True)
    # Neither file is replaced until both are written, so a failure leaves no sheet beside a stale key.
    with ExitStack() as stack:
        for name, text in pages.items():
            stack.enter_context(writing(name)).write_bytes(text.encode())


def _parts(exercise: Exercise) -> dict[str, Any]:
    each_threshold = settings(exercise)
    return {
        "exercise": exercise,
        "curve": curve(exercise),
        "samples": samples(exercise),
        "settings": each_threshold,
        "alarm": alarm(exercise, each_threshold),
        "baseline": baseline(exercise),
    }


def _render(parts: dict[str, Any], *, is_key: bool) -> str:
    environment = templates(_ASSETS)
    environment.filters |= {"signed": signed, "in_words": in_words, "as_dict": to_builtins}
    environment.globals |= {"is_key": is_key, "CELLS": CELLS, "REACH": REACH, "label_rows": label_rows}
    style = themed(_ASSETS, "worksheet.css")
    script = assets(_ASSETS, "slope.js", *(() if is_key else ("marking.js", "sheet.js")))
    rules = policy(allowed(script), allowed(style))
    return environment.get_template("page.html").render(parts, style=style, script=script, policy=rules)
