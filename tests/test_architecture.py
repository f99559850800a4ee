"""The rules of docs/architecture.md that `make lint` doesn't check."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import oddsmith as od
from oddsmith.family.choose import FAMILIES, LINKS

SOURCE = Path(od.__file__).parent
TREES = {path.relative_to(SOURCE): ast.parse(path.read_text("utf-8")) for path in SOURCE.rglob("*.py")}
OUTSIDE_FAMILY = {path: tree for path, tree in TREES.items() if path.parts[0] != "family"}


def module_name(path):
    return ".".join(["oddsmith", *path.with_suffix("").parts]).removesuffix(".__init__")


def lines_where(is_wanted):
    return sorted(
        {
            f"{path}:{node.lineno}"
            for path, tree in OUTSIDE_FAMILY.items()
            for node in ast.walk(tree)
            if is_wanted(node)
        }
    )


def test_no_modules_import_each_other_even_late_or_for_types():
    modules = {module_name(path): tree for path, tree in TREES.items()}
    imports = {}
    for name, tree in modules.items():
        imports[name] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom):
                submodules = [f"{node.module}.{alias.name}" for alias in node.names]
                imports[name] |= {each if each in modules else node.module for each in submodules}
    # It raises an error that names the modules of any circle.
    assert set(TopologicalSorter(imports).static_order()) >= set(modules)


def test_no_folder_has_over_twenty_modules():
    assert max(Counter(path.parent for path in TREES).values()) <= 20


def test_few_lines_outside_family_ask_which_family_it_is():
    classes = {family.__name__ for family in FAMILIES.values()}

    def asks(node):
        if isinstance(node, ast.Constant):
            return node.value in FAMILIES
        if isinstance(node, ast.Name):
            return node.id in classes
        if isinstance(node, ast.Attribute):
            return node.attr == "is_binary_logit"
        counts_labels = r"(len\([\w.]*labels\)|[\w.]*\.labels) (==|!=|>) 2"
        return isinstance(node, ast.Compare) and bool(re.fullmatch(counts_labels, ast.unparse(node)))

    found = lines_where(asks)
    assert len(found) <= 15, found


def test_nothing_outside_family_names_another_link():
    others = set(LINKS) - {"logit"}
    classes = {type(LINKS[name]).__name__ for name in others}
    assert not lines_where(lambda node: isinstance(node, ast.Constant) and node.value in others)
    assert not lines_where(lambda node: isinstance(node, ast.Name) and node.id in classes)
