"""What the report and the worksheet share: templates that escape, the theme, and a policy of no requests."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from oddsmith.base.file_kinds import PAGE
from oddsmith.base.output import PathLike, check_destination


def check_page_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    return check_destination(path, inputs, PAGE)


def templates(folder: str) -> Environment:
    loader = PackageLoader(__package__, folder)
    return Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


def assets(folder: str, *names: str) -> str:
    return "\n".join((files(__package__) / folder / name).read_text("utf-8") for name in names)


def themed(folder: str, name: str) -> str:
    return assets(".", "theme.css") + assets(folder, name)


def policy(scripts: str, styles: str) -> str:
    return (
        f"default-src 'none'; script-src {scripts}; style-src {styles}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )


def allowed(*sources: str) -> str:
    """How a policy names inline scripts or styles. A browser hashes them with plain line ends."""
    digests = (hashlib.sha256(source.replace("\r\n", "\n").encode()).digest() for source in sources)
    return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
