"""Values computed by R, as tests/reference/README.md describes them."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "reference"


@dataclass(frozen=True)
class Case:
    """`od.fit(case.path, case.formula, **case.arguments)` is the model; `case["effects"]` is R's answer."""

    name: str
    values: dict

    @property
    def path(self):
        return (FOLDER / self.values["file"]).resolve()

    @property
    def formula(self):
        return self.values["formula"]

    @property
    def arguments(self):
        return self.values["arguments"]

    def __getitem__(self, key):
        return self.values[key]

    def __repr__(self):
        return self.name


@cache
def _values():
    logit, other_links = ((FOLDER / name).read_text("utf-8") for name in ("values.json", "links.json"))
    return json.loads(other_links) | json.loads(logit)


def case(kind, name):
    return Case(name, _values()[kind][name])


def cases(kind, having="file"):
    """The cases of a kind that hold some value, for `parametrize("case", cases(...), ids=str)`."""
    found = [Case(name, values) for name, values in _values()[kind].items() if having in values]
    # pytest would skip an empty list, and a misspelt key would pass for a tested one.
    assert found, f"no {kind} case has {having}"
    return found
