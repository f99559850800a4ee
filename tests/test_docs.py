"""Every example in the manual prints what its page shows, and every page can be reached."""

import re
import runpy

import pytest
from manual_pages import EXAMPLE, PAGES, ROOT, agrees, refresh, renewed, run_examples

import oddsmith as od
from oddsmith.cli.catalogue import COMMANDS

SLOW_PAGES = ("curves.md", "missing-values.md", "performance.md", "scale.md", "study.md")
WITH_EXAMPLES = [
    pytest.param(page, id=page.name, marks=pytest.mark.slow if page.name in SLOW_PAGES else ())
    for page in PAGES
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_examples(page, tmp_path):
    for example, printed in run_examples(page, tmp_path):
        if example["shown"] is not None and not agrees(example["shown"], printed):
            pytest.fail(
                f"{page.name} shows\n{example['shown']}\nbut its example prints\n{printed}\n"
                f"If that is right, run: make refresh-docs ARGS={page.relative_to(ROOT)}",
                pytrace=False,
            )


def test_links():
    prose = {page: EXAMPLE.sub("", page.read_text("utf-8")) for page in PAGES}
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", prose[page])]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_navigation_lists_every_page_once():
    listed = re.findall(r"[\w-]+\.md$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in PAGES[1:])


def test_the_reference_describes_everything_public():
    reference = runpy.run_path(ROOT / "docs" / "site" / "reference.py")
    text = "\n\n".join([*reference["python_entries"](), *reference["command_entries"]()])
    names = [f"od.{name}" for name in od.__all__] + list(COMMANDS)
    for owner in (od.Model, od.Scores, od.Monitor):
        members = [name for name in dir(owner) if not name.startswith("_")]
        assert [name for name in members if not getattr(owner, name).__doc__] == []
        names += [f"{owner.__name__}.{name}" for name in members]
    assert [name for name in names if f"## {name}\n" not in text] == []
    assert "- `event`: " in text


@pytest.mark.parametrize(
    ("shown", "printed", "expected"),
    [
        ("AUC  0.838", "AUC 0.839", True),
        ("AUC 0.838", "AUC 0.840", False),
        ("0.5", "0.59", False),
        ("-0.25", "0.25", False),
        ("0.1234567891", "0.1234567912", True),
        ("p 1.2e-5", "p 1.2e-6", False),
        ("1,190 rows", "1,191 rows", False),
        ("took 0.4 s", "took 12 s", True),
        ("good 0.5", "bad 0.5", False),
        ("a\nb", "a\nb\nc", False),
        ("a\nb", "a", False),
        ("", "a", False),
        ("...\nb\n...\nd", "a\nb\nc\nd", True),
        ("...\nd\n...\nb\n...", "a\nb\nc\nd", False),
    ],
)
def test_output_may_differ_only_by_noise(shown, printed, expected):
    assert agrees(shown, printed) is expected


def test_renewing_keeps_the_excerpts():
    printed = "Heading\nFit\nAUC 0.84\nDecisions\nrecall 0.9\n"
    assert renewed("...\nFit\nAUC 0.70\n...\n", printed) == "...\nFit\nAUC 0.84\n...\n"


def test_refreshing_rewrites_output_and_pictures(tmp_path):
    page = tmp_path / "page.md"
    (tmp_path / "images").mkdir()
    code = "from pathlib import Path\nPath('a.svg').write_text('new')\nprint(6 * 7)\n"
    template = f"```python\n{code}```\n\n```text\n{{}}\n```\n\n![A](images/a.svg)\n"
    page.write_text(template.format(41))
    refresh(page)
    assert page.read_text() == template.format(42)
    assert (tmp_path / "images" / "a.svg").read_text() == "new"
