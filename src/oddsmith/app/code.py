"""The formula, the Python and the command that give what is on screen."""

import re
import shlex
from collections.abc import Sequence

from msgspec import Struct

from oddsmith.app.analysis import Analysis, Candidate
from oddsmith.app.files import Held
from oddsmith.app.formulas import has_predictors
from oddsmith.app.recipe import (
    Argument,
    Recipe,
    all_flags,
    literal,
    plain,
    reading_arguments,
)
from oddsmith.app.requests import Screen
from oddsmith.app.workspace import Workspace
from oddsmith.decision.rules.parse import Fixed, read_rule

_WIDTH = 100
_PAPER = "paper.docx"


class Code(Struct, frozen=True):
    """Three spellings of one analysis. They name files as seen from the folder that holds them."""

    formula: str
    python: str
    command: str


class _Script:
    """Gathers Python statements, and the commands that do the same."""

    def __init__(self) -> None:
        self.imports = ["import oddsmith as od"]
        self.statements: list[str] = []
        self.commands: list[str] = []
        self.no_command = ""  # The reason, if commands can't do the same.

    def call(self, start: str, given: Sequence[str], named: Sequence[Argument] = (), end: str = ")") -> None:
        """A statement such as `model = od.fit(...)`, with an argument to a line if it is long."""
        parts = [*given, *(f"{each.name}={each.python}" for each in named)]
        line = f"{start}({', '.join(parts)}{end}"
        if len(line) > _WIDTH:
            line = f"{start}(\n" + "".join(f"    {part},\n" for part in parts) + end
        self.statements.append(line)

    def run(self, words: Sequence[str], named: Sequence[Argument] = (), last: Sequence[str] = ()) -> None:
        """A command."""
        flags = all_flags(named)
        if flags is None:
            self.no_command = "A label or a code here holds a comma, which a command can't say"
        else:
            self.commands.append(" ".join(map(_shell_word, [*words, *flags, *last])))

    def unpack(self, held: Held) -> None:
        """A zip of pictures is read as the folder that it holds."""
        if held.unpacked_as is not None:
            self.imports = ["import shutil", "", "import oddsmith as od"]
            self.call("shutil.unpack_archive", [literal(held.name), literal(held.unpacked_as)])
            self.run(["python", "-m", "zipfile", "-e", _path_word(held.name), _path_word(held.unpacked_as)])

    def code(self, formula: str) -> Code:
        """All of it."""
        command = f"# {self.no_command}. Use the Python." if self.no_command else "\n".join(self.commands)
        return Code(formula, "\n".join([*self.imports, "", *self.statements]), command)


def code_of(analysis: Analysis, screen: Screen, workspace: Workspace) -> Code:
    """The code for a screen."""
    script = _Script()
    files = workspace.files
    source = analysis.source
    held = files.source(source.file)
    script.unpack(held)
    data = literal(held.read_as)
    reading = opening = reading_arguments(source.reading)
    if held.is_images:
        reading = []
        opening = plain(labels=source.labels, keep=source.keep or None)
        script.call("images = od.images", [data], opening)
        data = "images"
    if screen.step == "data" or analysis.outcome is None or not has_predictors(analysis.model):
        script.call("print(od.describe", [data], reading, "))")
        script.run(["oddsmith", "describe", _path_word(held.read_as)], opening)
        return script.code("")

    table = screen.table if screen.step == "model" and screen.tab == "tables" else None
    is_comparing = screen.step == "model" and screen.tab == "compare"
    for candidate in filter(has_predictors, analysis.models if is_comparing else [analysis.model]):
        recipe = workspace.recipe(analysis, candidate)
        script.call("model = od.fit", [data, literal(recipe.formula)], [*recipe.fitting, *reading])
        if recipe.points:
            script.call("model = model.to_points", [])
        if recipe.deciding:
            rule, *others = recipe.deciding
            script.call("model = model.decide", [rule.python], others)
        script.call("print", ["model"])
        words = [_path_word(held.read_as), recipe.formula]
        if table == "validate":
            _validation(script, words, recipe, opening)
            continue
        last = ["--points"] if recipe.points else []
        if table == "crude_and_adjusted":  # A paper's ratios are for round steps, and not for one unit.
            script.call("model.report", [literal(_PAPER)])
            last += ["--report", _PAPER]
        elif tables := _tables(candidate, screen):
            script.statements += [f"print(model.{name}())" for name in tables]
            last += ["--show", ",".join(tables).replace("_", "-")]
        if screen.step == "use":
            last += ["--save", "model.json"]
        script.run(["oddsmith", "fit", *words], [*recipe.fitting, *opening, *recipe.deciding], last)
    if screen.step == "threshold" and screen.per is not None:
        script.call(f"print(model.scores({_judged_rows(analysis)}).groups", [literal(screen.per)], end="))")
    if screen.step == "use" and screen.file is not None:
        _new_rows(script, screen, files.batch(screen.file))
    return script.code(workspace.recipe(analysis, analysis.model).formula)


def _tables(candidate: Candidate, screen: Screen) -> list[str]:
    """Those that hold the figures on screen, beyond a model's summary."""
    if screen.step == "model" and screen.tab == "tables":
        return [screen.table] if screen.table else ["coefficients", "effects"]
    if screen.step == "use" or candidate.sets is not None:
        return []
    if screen.step == "model" and screen.tab in ("checks", "compare"):
        return ["measures", "whole_model"]
    return ["confusion"]


def _validation(script: _Script, words: Sequence[str], recipe: Recipe, opening: Sequence[Argument]) -> None:
    """It has a command of its own, which takes no threshold and needs none."""
    script.call("print(model.validate", [], [each for each in recipe.fitting if each.name == "seed"], "))")
    script.run(["oddsmith", "analyse", *words], [*recipe.fitting, *opening], ["--validate"])
    if recipe.points:
        script.no_command = "No command validates a scorecard's points"


def _judged_rows(analysis: Analysis) -> str:
    """The argument of `scores` for the last split that is uncovered."""
    rule = analysis.model.rule
    if analysis.rows.split is None:
        return "" if rule is None or isinstance(read_rule(rule), Fixed) else literal("out-of-fold")
    return "" if analysis.model.shows_test else literal("validation")


def _new_rows(script: _Script, screen: Screen, held: Held) -> None:
    script.unpack(held)
    data = f"od.images({literal(held.read_as)})" if held.is_images else literal(held.read_as)
    words = ["model.json", _path_word(held.read_as)]
    reading = reading_arguments(screen.reading)
    if screen.tab == "monitor":
        named = [*plain(time=screen.time), *reading]
        script.call("print(model.monitor", [data], named, "))")
        script.run(["oddsmith", "monitor", *words], named)
    else:
        named = [*plain(reasons=screen.reasons), *reading]
        script.call("scores = model.predict", [data], named)
        script.run(["oddsmith", "predict", *words], named, ["--output", "scores.csv"])


def _path_word(name: str) -> str:
    return f"./{name}" if name.startswith("-") else name


def _shell_word(word: str) -> str:
    """Double quotes serve in every shell, Windows' too, unless the word holds what they let through."""
    if re.fullmatch(r"[\w./:=+,-]+", word):
        return word
    return shlex.quote(word) if re.search(r'["$`\\!]', word) else f'"{word}"'
