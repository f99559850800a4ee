"""Runs the examples on a page of the manual, and compares what they print with what the page shows.

A `text` block right after an example is its output, in which a line of `...` stands for lines left out.
As a program, this rewrites the outdated output and pictures of the pages named, or of all of them.
"""

import gzip
import io
import os
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from decimal import Decimal
from difflib import SequenceMatcher
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from oddsmith.cli.running import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```)?",
    re.DOTALL | re.MULTILINE,
)
GAP = "..."
WIDTH = 100

_DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")
_TIMING = re.compile(r"\b\d[\d.,]* (?:ms|s|seconds?)\b")
_RULE = re.compile(r"([-─═])\1+")
_RELATIVE_NOISE = Decimal("1e-6")
_ABSOLUTE_NOISE = Decimal("1e-12")


def run_examples(page: Path, folder: Path) -> list[tuple[re.Match, str]]:
    """Each example of a page with what it prints, run in order in `folder` as if that were the clone."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    _write_images(folder)
    names = {"__name__": "__main__"}
    results = []
    with chdir(folder), mock.patch.dict(os.environ, COLUMNS=str(WIDTH)), pl.Config(tbl_width_chars=WIDTH):
        for example in EXAMPLE.finditer(page.read_text("utf-8")):
            printed = io.BytesIO()
            with redirect_stdout(io.TextIOWrapper(printed, "utf-8", write_through=True)):
                if example["language"] == "python":
                    exec(compile(example["code"], page.name, "exec"), names)
                else:
                    _run_commands(example["code"])
                results.append((example, printed.getvalue().decode()))
    return results


def _run_commands(code: str) -> None:
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("oddsmith"):
            stated = re.search(r"# exits with (\d+)", line)
            assert run(shlex.split(line, comments=True)[1:]) == (int(stated[1]) if stated else 0), line


def _write_images(folder: Path) -> None:
    """IDX files of small pictures, which are brighter the higher their label."""
    labels = np.arange(300) % 3 + 4
    images = np.random.default_rng(0).integers(100, size=(300, 4, 4)) + 10 * labels[:, None, None]
    for name, array in (("images.gz", images), ("labels.gz", labels)):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / name).write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


def agrees(shown: str, printed: str) -> bool:
    """Whether a page shows what was printed, apart from its gaps, spacing, timings and last decimals."""
    return _matches([line for line in _lines(shown) if line], [line for line in _lines(printed) if line])


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.strip("\n").splitlines()]


def _matches(shown: list[str], printed: list[str]) -> bool:
    for place, line in enumerate(shown):
        if line.strip() == GAP:
            rest = shown[place + 1 :]
            return any(_matches(rest, printed[start:]) for start in range(place, len(printed) + 1))
        if place == len(printed) or not _same_line(line, printed[place]):
            return False
    return len(shown) == len(printed)


def _same_line(shown: str, printed: str) -> bool:
    ours = _words_and_decimals(shown)
    theirs = _words_and_decimals(printed)
    return ours[::2] == theirs[::2] and all(map(_same_decimal, ours[1::2], theirs[1::2]))


def _words_and_decimals(line: str) -> list[str]:
    plain = _RULE.sub(r"\1", _TIMING.sub("a while", line))
    return _DECIMAL.split(" ".join(plain.split()))


def _same_decimal(shown: str, printed: str) -> bool:
    """Rounding can move the last digit by one. Final zeros may be dropped, so the longer number sets it."""
    ours = Decimal(shown)
    theirs = Decimal(printed)
    last_digit = Decimal(10) ** min(ours.as_tuple().exponent, theirs.as_tuple().exponent)
    return abs(ours - theirs) <= max(last_digit, _RELATIVE_NOISE * abs(theirs), _ABSOLUTE_NOISE)


def renewed(shown: str, printed: str) -> str:
    """The printed text. If the page shows excerpts, each gives way to the printed lines most like it."""
    remaining = _lines(printed)
    excerpts = re.split(rf"^ *{re.escape(GAP)}\n", shown, flags=re.MULTILINE)
    if len(excerpts) == 1:
        return "".join(f"{line}\n" for line in remaining)
    for place, excerpt in enumerate(excerpts):
        length = excerpt.count("\n")
        windows = [remaining[start : start + length] for start in range(max(len(remaining) - length, 0) + 1)]
        likeness = [
            SequenceMatcher(None, excerpt.split(), " ".join(each).split()).ratio() for each in windows
        ]
        start = int(np.argmax(likeness))
        excerpts[place] = "".join(f"{line}\n" for line in windows[start])
        remaining = remaining[start + length :]
    return f"{GAP}\n".join(excerpts)


def refresh(page: Path) -> None:
    """Rewrite a page's outdated output, and each picture that an example saves under the same name."""
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder:
        results = run_examples(page, Path(folder))
        for picture in re.findall(r"!\[[^]]*\]\(([^)]+)\)", text):
            made = Path(folder, Path(picture).name)
            if made.exists():
                shutil.copyfile(made, page.parent / picture)
    for example, printed in reversed(results):
        if example["shown"] is not None and not agrees(example["shown"], printed):
            start, end = example.span("shown")
            text = text[:start] + renewed(example["shown"], printed) + text[end:]
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    for chosen in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(chosen)
