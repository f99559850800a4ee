"""What the report and the worksheet share: templates that escape, the theme, and a policy of no requests."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from oddsmith.base.output import PAGE, PathLike, check_destination


def check_page_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Refuse a path at which a page would replace one of the `inputs`, or any file but another page."""
    return check_destination(path, inputs, PAGE)


def templates(folder: str) -> Environment:
    """The Jinja2 templates in a folder of this package. They escape all text, and fail on unknown names."""
    return Environment(
        loader=PackageLoader(__package__, folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def assets(folder: str, *names: str) -> str:
    """The text of some scripts or style sheets in a folder of this package, one after another."""
    return "\n".join((files(__package__) / folder / name).read_text("utf-8") for name in names)


def themed(folder: str, name: str) -> str:
    """A style sheet, after the colours and type that every page shares."""
    return assets(".", "theme.css") + assets(folder, name)


def policy(scripts: str, styles: str) -> str:
    """A Content-Security-Policy that allows these scripts and styles, and forbids every request."""
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )


def allowed(*sources: str) -> str:
    """How a policy names inline scripts or styles: by their hashes."""
    names = []
    for source in sources:
        # A browser hashes them with plain line ends.
        digest = hashlib.sha256(source.replace("\r\n", "\n").encode()).digest()
        names.append(f"'sha256-{base64.b64encode(digest).decode()}'")
    return " ".join(names)
