"""What the report and the worksheet share: templates that escape, the theme, and a policy of no requests."""

import base64
import hashlib
import os
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from oddsmith.base.errors import DataError
from oddsmith.base.output import PathLike, check_destination


def check_page_destination(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Scores and frames don't know which file they came from, so a page replaces only another page."""
    destination = check_destination(path, inputs)
    if destination.suffix.lower() not in (".html", ".htm") and os.access(destination, os.R_OK):
        with destination.open("rb") as file:
            if not b"<!doctype html".startswith(file.read(14).lower()):
                raise DataError(
                    f"{path} is not a web page, and writing one there would destroy it. "
                    "Choose a name that ends in .html."
                )
    return destination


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
