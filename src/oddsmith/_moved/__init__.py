"""Keeps old internal names importable while their callers follow a move. It goes when they all have.

Each line of the tables in this folder has an old and a new name: a module, or `module:name`.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

MOVES = dict(
    line.split() for table in Path(__file__).parent.glob("*.txt") for line in table.read_text().splitlines()
)
_OLD_HOMES = {old.split(":")[0] for old in MOVES}


class _Forwarder:
    def __init__(self, loader: Any = None) -> None:
        self.loader = loader

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _OLD_HOMES:
            return None
        spec: Any = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _Forwarder(spec.loader)
        return spec  # type: ignore[no-any-return]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        def forward(name: str) -> Any:
            if new := MOVES.get(f"{module.__name__}:{name}"):
                home, name = new.split(":")
                return getattr(import_module(home), name)
            if module.__name__ in MOVES and not name.startswith("__"):
                return getattr(import_module(MOVES[module.__name__]), name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        module.__getattr__ = forward
        if self.loader is not None:
            self.loader.exec_module(module)


sys.meta_path.insert(0, _Forwarder())
