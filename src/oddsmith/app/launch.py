"""Starts the server on this machine's own address, and opens the browser."""

import html
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable, Sequence
from pathlib import Path

import uvicorn

from oddsmith.app.guard import HOST
from oddsmith.app.server import Session
from oddsmith.base.errors import DataError
from oddsmith.base.scratch import temporary_folder
from oddsmith.io.sources import existing_path


def serve(paths: Sequence[str], port: int, *, opens_browser: bool, ready: Callable[[str], None]) -> None:
    """Serve until the process is interrupted. `ready` is given the address. Port 0 is any that is free."""
    with temporary_folder() as scratch, listening_socket(port) as listener:
        session = Session(scratch)
        session.opened = [session.open(path, existing_path(path)) for path in paths]
        server, address = server_for(session, listener)
        ready(address)
        if opens_browser:
            # Some browsers don't return until they are closed.
            threading.Thread(target=webbrowser.open, args=[_forwarder(scratch, address)], daemon=True).start()
        server.run([listener])


def server_for(session: Session, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """A server to run on the socket, and its address, which holds a new token."""
    port = listener.getsockname()[1]
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(
        session.application(token, port),
        log_level="critical",
        access_log=False,  # It would hold the token.
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config), f"http://{HOST}:{port}/{token}/"


def listening_socket(port: int) -> socket.socket:
    """A socket that only this machine can reach."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise DataError(
            f"Can't use port {port}. Give another, or leave --port out for a free one."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each small reply waits 40 ms.
    return listener


def _forwarder(scratch: Path, address: str) -> str:
    """A private page that leads to the address. Other users of a machine can read a command line."""
    page = scratch / "open.html"
    link = html.escape(address)
    page.write_text(
        f'<!doctype html><meta charset="utf-8"><meta http-equiv="refresh" content="0;url={link}">'
        f'<title>oddsmith</title><a href="{link}">Open oddsmith</a>',
        "utf-8",
    )
    return page.as_uri()
