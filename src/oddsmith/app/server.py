"""The routes."""

import secrets
import shutil
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from oddsmith.app import analysis as saved
from oddsmith.app.code import code_of
from oddsmith.app.columns import ranking, table_summary
from oddsmith.app.downloads import write_download
from oddsmith.app.files import EXAMPLE, MOST_UPLOADED, Files, too_large
from oddsmith.app.guard import Guard
from oddsmith.app.jobs import Worker
from oddsmith.app.requests import TABLES, Asked, read_request
from oddsmith.app.views import view
from oddsmith.app.workspace import Workspace
from oddsmith.base.errors import DataError, LimitError, OddsmithError
from oddsmith.base.output import MODEL
from oddsmith.family.choose import LINKS
from oddsmith.io.formats import model_is_no_table
from oddsmith.present.pages import assets
from oddsmith.present.report.bundle import vega_bundle
from oddsmith.present.report.page import SCRIPTS, style_sheet

_SCRIPTS = (
    *("elements.js", "server.js", "store.js", "results.js", "opening.js", "data.js", "roles.js"),
    *("options.js", "pixels.js", "model.js", "threshold.js", "use.js", "frame.js"),
)


class Session:
    """One launch: its files, its work so far, and what the page showed last, for when it is reloaded."""

    def __init__(self, scratch: Path) -> None:
        self.files = Files(scratch)
        self.workspace = Workspace(self.files)
        self.worker = Worker(self.workspace.questions)
        self.latest = Asked()
        self.opened: list[dict[str, Any]] = []
        self._downloads: dict[str, Path] = {}

    def open(self, name: str, path: Path, *, is_batch: bool = False) -> dict[str, Any]:
        """Take in a file. The page is told its name, or else the analysis that it holds."""
        if path.is_file() and not is_batch:
            with path.open("rb") as file:
                start = file.read(saved.MOST_BYTES)
            if saved.is_analysis(start):
                return {"analysis": saved.read_analysis(start)}
            if MODEL.recognises(path):
                raise model_is_no_table(name)
        held = self.files.hold(name, path)
        (self.files.batches if is_batch else self.files.sources)[name] = held
        size = path.stat().st_size if path.is_file() else 0
        return {"name": name, "is_images": held.is_images, "size": size}

    def application(self, token: str, port: int) -> Starlette:
        """Every route, behind the guard."""
        routes = [
            Route("/", _page),
            Route("/static/{name}", _static),
            Route("/session", self._recall),
            Route("/session", self._remember, methods=["PUT"]),
            Route("/files", self._upload, methods=["POST"]),
            Route("/example", self._example, methods=["POST"]),
            Route("/work/{task}", self._work, methods=["POST"]),
            Route("/downloads/{key}", self._download),
        ]
        return Starlette(
            routes=[Mount(f"/{token}", routes=routes)],
            middleware=[Middleware(Guard, token, port)],
            exception_handlers={OddsmithError: _refusal, ClientDisconnect: _refusal},
        )

    async def _recall(self, _: Request) -> Response:
        return _json(
            {
                "analysis": self.latest.analysis,
                "screen": self.latest.screen,
                "blank": Asked(),
                "files": list(self.files.sources),
                "opened": self.opened,
                "links": list(LINKS),
                "tables": TABLES,
                "most_uploaded": MOST_UPLOADED,
                "most_models": saved.MOST_MODELS,
            }
        )

    async def _remember(self, request: Request) -> Response:
        self.latest = await _asked(request)
        self.opened = []
        return _json(None)

    async def _upload(self, request: Request) -> Response:
        name = request.query_params.get("name", "")
        if int(request.headers.get("content-length", 0)) > MOST_UPLOADED:
            raise too_large(name)
        path = self.files.new_path(name)
        try:
            await _receive_file(request, path)
            is_batch = "batch" in request.query_params
            return _json(await run_in_threadpool(self.open, name, path, is_batch=is_batch))
        except BaseException:
            shutil.rmtree(path.parent)
            raise

    async def _example(self, _: Request) -> Response:
        return _json(self.open(EXAMPLE.name, EXAMPLE))

    async def _work(self, request: Request) -> Response:
        tasks: dict[str, Callable[[Asked], Any]] = {
            "table": self._table,
            "ranking": self._ranking,
            "code": self._code,
            "view": self._view,
            "download": self._prepare_download,
        }
        if (task := tasks.get(request.path_params["task"])) is None:
            return Response(status_code=404)
        lines = self.worker.lines(partial(task, await _asked(request)))
        return StreamingResponse(lines, media_type="application/x-ndjson")

    def _table(self, asked: Asked) -> Any:
        with self.workspace.questions.asking():
            return table_summary(self.workspace, asked.analysis)

    def _ranking(self, asked: Asked) -> Any:
        with self.workspace.questions.asking():
            return ranking(self.workspace, asked.analysis)

    def _code(self, asked: Asked) -> Any:
        with self.workspace.questions.asking():
            return code_of(asked.analysis, asked.screen, self.workspace)

    def _view(self, asked: Asked) -> Any:
        with self.workspace.questions.asking():
            return view(self.workspace, asked.analysis, asked.screen)

    def _prepare_download(self, asked: Asked) -> Any:
        key = secrets.token_hex(8)
        self._downloads[key] = path = write_download(self.workspace, asked.analysis, asked.screen)
        return {"address": f"downloads/{key}", "name": path.name}

    async def _download(self, request: Request) -> Response:
        if (path := self._downloads.get(request.path_params["key"])) is None:
            return Response(status_code=404)
        return FileResponse(path, filename=path.name, media_type="application/octet-stream")


async def _receive_file(request: Request, path: Path) -> None:
    try:
        with path.open("wb") as file:
            async for chunk in request.stream():
                if file.tell() + len(chunk) > MOST_UPLOADED:
                    raise too_large(path.name)
                file.write(chunk)
    except OSError as error:
        raise DataError(f"Can't keep {path.name}: {error.strerror}. Set TMPDIR to another place.") from error


async def _asked(request: Request) -> Asked:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > saved.MOST_BYTES:
            raise LimitError(f"The analysis is over {saved.MOST_BYTES // 2**20} MB. Keep fewer models.")
    return read_request(body)


def _json(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, media_type="application/json")


def _refusal(_: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, 413 if isinstance(error, LimitError) else 400)


def _own(*names: str) -> str:
    return "\n".join((files(__package__) / name).read_text("utf-8") for name in names)


def _page(_: Request) -> Response:
    return HTMLResponse(_own("templates/app.html"))


def _static(request: Request) -> Response:
    made: dict[str, Callable[[], str]] = {"app.css": _styles, "app.js": _script, "vega.js": vega_bundle}
    name = request.path_params["name"]
    if name not in made:
        return Response(status_code=404)
    return Response(made[name](), media_type="text/css" if name.endswith(".css") else "text/javascript")


def _styles() -> str:
    return style_sheet() + _own("static/frame.css", "static/controls.css", "static/results.css")


def _script() -> str:
    """The report's scripts are the body of a function, so that each new result gets its own state."""
    report = assets("report/static", *SCRIPTS) + _own("static/report.js")
    own = _own(*(f"static/{name}" for name in _SCRIPTS))
    return f'"use strict";\nfunction connectReport(predict) {{\n{report}\n}}\n{own}'
