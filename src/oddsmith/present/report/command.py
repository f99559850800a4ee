"""The command that the page offers. Its script adds the rule for the lines that are on screen."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oddsmith.base.frozen import Frozen
from oddsmith.base.output import PathLike
from oddsmith.decision.choice import Choice
from oddsmith.model.model import Model
from oddsmith.model.record import Record
from oddsmith.present.wording import is_given


class Command(Frozen):
    """Either `words` for a shell or a `call` for Python. A model that it saves is named after `stem`."""

    title: str
    words: Sequence[str] | None = None
    call: str | None = None
    stem: str | None = None
    remark: str = ""

    def data(self, choice: Choice) -> dict[str, Any]:
        """`own` are the options that made the report's own choice, if a rule made it."""
        own = {"rule": choice.rule, "confidence": choice.confidence, "among": choice.among}
        return {
            "words": self.words,
            "call": self.call,
            "stem": self.stem,
            "remark": self.remark,
            "own": None if is_given(choice) else own,
            "prevalence": choice.prevalence,
        }


def model_command(model: Model, saved_as: PathLike | None, first: Sequence[str], page: PathLike) -> Command:
    """Starts from the model's file if it has one, or else repeats the `first` command or uses Python."""
    title = "Save what you see"
    file = _loaded_from(model) if saved_as is None else str(saved_as)
    if file is not None:
        stem = re.sub(r"\.json$", "", _as_argument(file), flags=re.IGNORECASE)
        return Command(title, ["oddsmith", "decide", _as_argument(file)], stem=stem)
    if first:
        remark = f"No model was saved, so this fits it again. {_about_input(first)}"
        return Command(title, first, stem=_as_argument(Path(page).stem), remark=remark)
    return Command(f"{title}, in Python", call="model.decide", stem=Path(page).stem)


def scores_command(first: Sequence[str]) -> Command:
    if first:
        return Command("These figures again", first, remark=_about_input(first))
    return Command("This choice in Python", call="scores.choose")


def _loaded_from(model: Model) -> str | None:
    """Relative to the working folder if it is in it, so that a mailed page names no more than it must."""
    if not isinstance(model.source, Record):
        return None
    for path in model.inputs:
        if path.suffix.lower() == ".json":
            return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return None


def _as_argument(path: str) -> str:
    return f"./{path}" if path.startswith("-") else path


def _about_input(words: Sequence[str]) -> str:
    return "Pipe the same table into it." if "-" in words else ""
