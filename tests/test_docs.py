"""Every example in the manual runs, and every link in it leads somewhere."""

import gzip
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import oddsmith as od
from oddsmith.cli.running import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def write_images(folder):
    """IDX files of small pictures, which are brighter the higher their label."""
    labels = np.arange(300) % 3 + 4
    images = np.random.default_rng(0).integers(100, size=(300, 4, 4)) + 10 * labels[:, None, None]
    for name, array in (("images.gz", images), ("labels.gz", labels)):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (folder / name).write_bytes(gzip.compress(header + array.astype(np.uint8).tobytes()))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    write_images(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("oddsmith"):
                assert run(shlex.split(line, comments=True)[1:]) == 0, line


def test_links():
    prose = {page: BLOCK.sub("", page.read_text("utf-8")) for page in PAGES}
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", prose[page])]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
    assert set(PAGES[1:]) <= {(ROOT / link) for page, link in links if page == PAGES[0]}


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in od.__all__ if f"od.{name}" not in reference] == []
