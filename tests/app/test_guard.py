"""Who may speak to the app, and what it may read, write and keep."""

import io
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path
from urllib.request import url2pathname

import pytest
from support.app import CREDIT, Client

from oddsmith.app import files, launch, server
from oddsmith.base.errors import DataError
from oddsmith.base.progress import count_pass


def routes(client, credit):
    """Each route of the application itself, with values in its path that it would answer to."""
    (mount,) = client.session.application("token", 0).routes
    key = client.work("download", credit, download="analysis")["result"]["address"].partition("/")[2]
    for route in mount.routes:
        for method in route.methods - {"HEAD"}:
            yield method, route.path.format(name="app.css", task="table", key=key)[1:]


def test_every_route_needs_the_token_and_our_own_host_and_origin(client, credit):
    own = f"127.0.0.1:{client.port}"
    body = json.dumps({"analysis": credit})
    found = list(routes(client, credit))
    assert len(found) >= 8
    for method, path in found:
        assert client.send(method, path, body, {"Origin": f"http://{own}"})[0] == 200, path
        for root in ("/", "/wrong/", client.root[:-2] + "/", client.root[:-1] + "x/", "/%C3%A9/"):
            assert client.send(method, root + path, body)[0] == 403, (root, path)
        for host in ("example.org", f"example.org:{client.port}", "127.0.0.1", f"{own}.example.org", ""):
            assert client.send(method, path, body, {"Host": host})[0] == 403, (host, path)
        for origin in ("http://example.org", "null", "http://127.0.0.1", f"https://{own}", f"http://{own}0"):
            assert client.send(method, path, body, {"Origin": origin})[0] == 403, (origin, path)


def test_the_page_may_ask_no_other_host(client):
    with client.opened("GET", "") as response:
        policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert not re.search(r"http|\*", policy)


def test_it_reads_only_what_it_was_given(client, credit, tmp_path):
    (tmp_path / "other.csv").write_text("actual,bad,good\nbad,0,5\ngood,1,0\n")
    for name in ("other.csv", str(tmp_path / "other.csv")):
        assert "isn't open" in client.work("table", {"source": {"file": name}})["error"]
        assert (
            "isn't open" in client.work("table", {"source": {"file": "credit.csv", "labels": name}})["error"]
        )
        assert "isn't open" in client.work("view", credit, step="use", file=name)["error"]
        credit["models"][0]["rule"] = name
        assert "names a file" in client.work("view", credit, step="threshold")["error"]
        del credit["models"][0]["rule"]
    assert client.send("GET", "static/credit.csv")[0] == 404


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_uploads_stay_in_the_scratch_folder(client, tmp_path):
    for name in ("../../up.csv", str(tmp_path / "up.csv"), "..", "a*[1].csv"):
        client.upload(name, b"x,y\n1,0\n2,1\n")
        assert client.work("table", {"source": {"file": name}})["result"]["rows"] == 2
    client.upload("pictures.zip", zipped({"../../../a.png": "", "../../../b.png": ""}))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["credit.csv", "scratch"]


def test_uploads_have_a_limit(client, monkeypatch, tmp_path):
    for module in (server, files):
        monkeypatch.setattr(module, "MOST_UPLOADED", 1000)
    assert client.send("POST", "files?name=a.csv", b"1" * 1001)[0] == 413
    assert client.send("POST", "files?name=a.csv", iter([b"1" * 600] * 2))[0] == 413  # No length is stated.
    assert (
        "unpacks to over" in client.upload("a.zip", zipped({"a.png": "0" * 600, "b.png": "0" * 600}))["error"]
    )
    assert not [path for path in (tmp_path / "scratch").rglob("*") if path.is_file()]


def test_long_work_tells_its_progress_and_stops_when_the_request_is_dropped(client, credit, monkeypatch):
    ended = threading.Event()

    def endless(*_, **__):
        try:
            for _ in range(3000):
                count_pass()
                time.sleep(0.01)
        except BaseException:
            ended.set()
            raise

    monkeypatch.setattr("oddsmith.app.workspace.fit", endless)
    with client.opened(
        "POST", "work/view", json.dumps({"analysis": credit, "screen": {"step": "model"}})
    ) as response:
        while json.loads(response.readline())["stage"] != "Fitting Model 1":
            pass
        assert client.send("GET", "session")[0] == 200
        assert not ended.is_set()
    assert ended.wait(20)


@pytest.mark.skipif(os.name == "nt", reason="It sends a signal.")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM"])
def test_the_command_prints_its_address_and_leaves_nothing(tmp_path, ending):
    command = [sys.executable, "-m", "oddsmith", "app", str(CREDIT), "--no-browser"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", address)
            client = Client(address)
            assert client.work("table", {"source": {"file": str(CREDIT)}})["result"]["rows"] == 4454
            client.upload("private.csv", b"x\n1\n")
            (scratch,) = tmp_path.iterdir()
            assert scratch.stat().st_mode & 0o777 == 0o700
        finally:
            process.send_signal(getattr(signal, ending))
        assert "Traceback" not in process.stderr.read()
    assert not list(tmp_path.iterdir())


def test_the_browser_is_not_given_the_token(monkeypatch):
    addresses = []
    seen = []
    opened = threading.Event()

    def browser(argument):
        seen.extend([argument, Path(url2pathname(argument.removeprefix("file://"))).read_text("utf-8")])
        opened.set()

    monkeypatch.setattr(launch.webbrowser, "open", browser)
    monkeypatch.setattr(launch.uvicorn.Server, "run", lambda *_: opened.wait(20))
    launch.serve([], 0, opens_browser=True, ready=addresses.append)
    argument, page = seen
    assert addresses[0].split("/")[3] not in argument
    assert addresses[0] in page


def test_it_listens_on_this_machine_only_and_names_a_port_that_is_taken():
    with launch.listening_socket(0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(DataError, match=f"Can't use port {port}"):
            launch.listening_socket(port)
