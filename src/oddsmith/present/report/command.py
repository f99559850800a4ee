"""The command that the page offers. Its script adds the rule for the lines that are on screen."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from oddsmith.base.output import PathLike
from oddsmith.decision.rules.choice import Choice
from oddsmith.model.fitted import FittedModel


class OfferedCommand(Struct, frozen=True):
    """Either `words` for a shell or a `call` for Python. A model that it saves is named after `stem`."""

    title: str
    words: Sequence[str] | None = None
    call: str | None = None
    stem: str | None = None
    remark: str = ""

    def data(self, choice: Choice) -> dict[str, Any]:
        """What the page's script needs. `own` holds the options of any rule that made the choice."""
        own = {"rule": choice.rule, "confidence": choice.confidence, "among": choice.among}
        return {
            "words": self.words,
            "call": self.call,
            "stem": self.stem,
            "remark": self.remark,
            "own": None if choice.is_given else own,
            "prevalence": choice.prevalence,
        }


def model_command(
    model: FittedModel, saved_as: PathLike | None, first: Sequence[str], page: PathLike
) -> OfferedCommand:
    """One that starts from the model's file, or else repeats the `first` command, or else is in Python."""
    title = "Save what you see"
    if file := saved_as or _loaded_from(model):
        argument = path_argument(file)
        stem = re.sub(r"\.json$", "", argument, flags=re.IGNORECASE)
        return OfferedCommand(title, ["oddsmith", "decide", argument], stem=stem)
    if first:
        remark = f"No model was saved, so this fits it again. {_about_input(first)}"
        return OfferedCommand(title, first, stem=path_argument(Path(page).stem), remark=remark)
    return OfferedCommand(f"{title}, in Python", call="model.decide", stem=Path(page).stem)


def scores_command(first: Sequence[str]) -> OfferedCommand:
    """One that repeats the `first` command, or else is in Python."""
    if first:
        return OfferedCommand("These figures again", first, remark=_about_input(first))
    return OfferedCommand("This choice in Python", call="scores.choose")


def path_argument(given: PathLike) -> str:
    """A path from the working folder, or else from `~`, so that a mailed page names no home folder."""
    path = Path(given)
    text = str(given)
    here = Path.cwd()
    home = Path(os.path.expanduser("~"))
    if path.is_relative_to(home) and not (path.is_relative_to(here) and here.is_relative_to(home)):
        return str(Path("~", path.relative_to(home)))
    if path.is_relative_to(here):
        text = str(path.relative_to(here))
    if text.startswith("-") and given != "-":  # It would be taken for an option.
        return f"./{text}"
    return text


def _loaded_from(model: FittedModel) -> Path | None:
    if model.has_rows:
        return None
    return next((path for path in model.inputs if path.suffix.lower() == ".json"), None)


def _about_input(words: Sequence[str]) -> str:
    return "Pipe the same table into it." if "-" in words else ""
