"""Runs the app's server on a thread, and speaks to it as its page does, or through a browser."""

import json
import shlex
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlsplit

from support.drivers import set_viewport
from support.pages import Page

from oddsmith.app.launch import listening_socket, server_for
from oddsmith.app.server import Session
from oddsmith.cli.running import run

EXAMPLES = Path(__file__).parents[2] / "examples"
CREDIT = EXAMPLES / "credit.csv"


class Client:
    """Requests to the one server whose address it is given."""

    def __init__(self, address, session=None):
        self.address = address
        self.session = session
        self.port = urlsplit(address).port
        self.root = urlsplit(address).path

    @contextmanager
    def opened(self, method, path, body=None, headers=None):
        """`path` follows the token, unless it starts with a slash."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(
                method, path if path.startswith("/") else self.root + path, body, headers or {}
            )
            with connection.getresponse() as response:
                yield response
        finally:
            connection.close()

    def send(self, method, path, body=None, headers=None):
        with self.opened(method, path, body, headers) as response:
            return response.status, response.read()

    def upload(self, name, content, batch=False):
        return json.loads(self.send("POST", f"files?name={quote(name)}{'&batch' * batch}", content)[1])

    def work(self, task, analysis, **screen):
        """The last line of the answer, which has the result or the error."""
        _, lines = self.send("POST", f"work/{task}", json.dumps({"analysis": analysis, "screen": screen}))
        return json.loads(lines.splitlines()[-1])

    def code(self, analysis, **screen):
        return self.work("code", analysis, **screen)["result"]

    def download(self, kind, analysis, **screen):
        return self.send(
            "GET", self.work("download", analysis, download=kind, **screen)["result"]["address"]
        )[1]


@contextmanager
def running(scratch):
    scratch.mkdir()
    session = Session(scratch)
    with listening_socket(0) as listener:
        server, address = server_for(session, listener)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Client(address, session)
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def run_python(source):
    """The names that the code leaves."""
    names = {}
    exec(source, names)
    return names


def run_commands(text, *more):
    for line in text.splitlines():
        program, *words = shlex.split(line)
        assert program == "oddsmith"
        assert run([*words, *more]) == 0, line


def by_key(key):
    return "[data-key=" + json.dumps(key, ensure_ascii=False) + "]"


class AppPage(Page):
    """The app in a browser's tab. Its controls are named by their keys."""

    def __init__(self, driver, client):
        super().__init__(driver, None)
        self.client = client

    def start(self):
        self.keep_faults()
        set_viewport(self.driver, 1360, 900)
        self.driver.get(self.client.address)
        self.wait_for("body[data-step]")
        self.driver.execute_script(Path(__file__).with_name("watcher.js").read_text("utf-8"))
        # Each browser would put a download somewhere else, so the test fetches the link itself.
        self.evaluate(
            "() => { HTMLAnchorElement.prototype.click = function () { window.taken = this.pathname; }; }"
        )
        return self.idle()

    def idle(self):
        self.wait_until("""() => {
            const results = document.getElementById("results");
            const isDrawn = !results.children.length || "drawn" in results.dataset;
            return isDrawn && !("busy" in document.body.dataset);
        }""")
        return self

    def hit(self, *keys):
        for key in keys:
            self.wait_for(by_key(key))
            self.click(by_key(key))
            self.idle()

    def pick(self, key, words):
        script = """(menu, words) => {
            menu.selectedIndex = [...menu.options].findIndex(each => each.text === words);
            menu.dispatchEvent(new Event("change"));
        }"""
        self.on_first(by_key(key), script, words)
        self.idle()

    def enter(self, key, text):
        self.type(text, into=by_key(key))
        self.press("Enter")
        self.idle()

    def give(self, *paths, field="#file"):
        self.evaluate("field => { field.value = ''; }", self.element(field))
        self.element(field).send_keys("\n".join(map(str, paths)))
        self.idle()

    def take(self, key):
        self.hit(key)
        return self.client.send("GET", self.evaluate("() => window.taken"))[1]

    def code(self, language):
        self.hit(f"Code {language}")
        return self.text("#code")

    def cards(self):
        """Caught, missed and false alarms."""
        return [int(text.replace(",", "")) for text in self.texts("#answer .card:not([hidden]) b")[:3]]
