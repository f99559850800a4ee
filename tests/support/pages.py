"""Opens our pages in Chromium, Firefox and WebKit, and watches for requests and errors.

The fixtures are in tests/present/conftest.py. ODDSMITH_BROWSERS=chromium,firefox,webkit adds browsers.
"""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait
from support.drivers import set_viewport

DESKTOP = (1280, 900)
PHONE = (390, 740)  # WebKit's window stops at about 450, so compare widths with `innerWidth`.

_WATCHER = b"<script>" + Path(__file__).with_name("watcher.js").read_bytes() + b"</script>"
_KEYS = {
    "ArrowLeft": Keys.ARROW_LEFT,
    "ArrowRight": Keys.ARROW_RIGHT,
    "ArrowUp": Keys.ARROW_UP,
    "ArrowDown": Keys.ARROW_DOWN,
    "PageUp": Keys.PAGE_UP,
    "PageDown": Keys.PAGE_DOWN,
}
# WebDriver can't choose a medium, so the style sheets' conditions are rewritten to be true or false.
_EMULATE = """(paper, dark) => {
    const always = "(min-width: 0px)", never = "(max-width: 0px)";
    const visit = rules => [...rules].forEach(rule => {
        if (rule.media) {
            rule.original ??= rule.media.mediaText;
            rule.media.mediaText = rule.original
                .replace(/\\bprint\\b/g, paper ? "all" : "speech")
                .replace(/\\bscreen\\b/g, paper ? "speech" : "all")
                .replace(/\\(prefers-color-scheme: dark\\)/g, dark ? always : never)
                .replace(/\\(prefers-color-scheme: light\\)/g, dark ? never : always);
        }
        if (rule.cssRules) visit(rule.cssRules);
    });
    [...document.styleSheets].forEach(sheet => visit(sheet.cssRules));
    if (paper !== Boolean(window.onPaper)) dispatchEvent(new Event(paper ? "beforeprint" : "afterprint"));
    window.onPaper = paper;
}"""


class Site(ThreadingHTTPServer):
    """Serves each page from its file, with the watcher put before its policy."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def address(self, path=None):
        """Without a path, the address of an empty page of the same origin."""
        root = f"http://127.0.0.1:{self.server_port}/"
        if path is None:
            return root
        self.files.append(Path(path).resolve())
        return f"{root}{len(self.files) - 1}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        number = self.path[1:]
        body = b"<!doctype html><title>Elsewhere</title>"
        if number.isdecimal():
            page = self.server.files[int(number)].read_bytes()
            start = re.search(rb"<meta charset[^>]*>", page).end()
            body = page[:start] + _WATCHER + page[start:]
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Cache-Control", "no-cache")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Page:
    """A browser's tab, driven by real keys and a real pointer. Elements are named by CSS selectors."""

    def __init__(self, driver, site):
        self.driver = driver
        self.site = site
        self.faults = []

    def open(self, path, size=DESKTOP):
        self.keep_faults()
        set_viewport(self.driver, *size)
        address = self.site.address(path)
        self.driver.get(address)
        # On a busy machine a driver may return before the page's scripts have run.
        self.wait_until("address => location.href === address && document.readyState === 'complete'", address)
        return self

    def reload(self):
        self.keep_faults()
        self.driver.refresh()

    def leave_and_come_back(self):
        self.keep_faults()
        self.driver.get(self.site.address())
        self.driver.back()
        self.wait_for("main")

    def keep_faults(self):
        self.faults += self.evaluate("() => window.watchedFaults?.splice(0) ?? []")

    def evaluate(self, function, *arguments):
        """Calls a JavaScript function, as in `(a, b) => a + b`, and waits for any promise."""
        return self.driver.execute_script(f"return ({function})(...arguments)", *arguments)

    def each(self, selector, function):
        """A JavaScript function's value for each matching element."""
        return self.evaluate(
            f"selector => [...document.querySelectorAll(selector)].map({function})", selector
        )

    def on_first(self, selector, function, *arguments):
        """Finds an element and acts on it in one script, since a redrawing between two could replace it."""
        script = f"(selector, ...rest) => ({function})(document.querySelector(selector), ...rest)"
        return self.evaluate(script, selector, *arguments)

    def element(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def wait_for(self, selector):
        self.wait_until("selector => document.querySelector(selector) !== null", selector)

    def wait_until(self, function, *arguments):
        WebDriverWait(self.driver, 30, 0.05).until(lambda _: self.evaluate(function, *arguments))

    def settle(self):
        """Waits until what has been asked for is painted."""
        self.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def text(self, selector):
        """The first match's text, as it is rendered."""
        return self.texts(selector)[0]

    def texts(self, selector):
        return self.each(selector, "each => (each.innerText ?? each.textContent).trim()")

    def value(self, selector):
        return self.each(selector, "each => each.value")[0]

    def attribute(self, selector, name):
        return self.on_first(selector, "(each, name) => each.getAttribute(name)", name)

    def count(self, selector):
        return len(self.each(selector, "each => 1"))

    def count_visible(self, selector):
        return sum(self.each(selector, "each => each.checkVisibility({visibilityProperty: true})"))

    def box(self, selector):
        """The first match's x, y, width, height, left, right, top and bottom in the viewport."""
        return self.each(selector, "each => each.getBoundingClientRect().toJSON()")[0]

    def scroll_to(self, selector):
        self.on_first(selector, "each => each.scrollIntoView({block: 'center', behavior: 'instant'})")

    def click(self, selector):
        self.scroll_to(selector)
        self.element(selector).click()

    def focus(self, selector):
        self.on_first(selector, "each => each.focus()")

    def fill(self, selector, value):
        """Sets a field or a menu at one stroke, and fires `input`; for a menu, `change` too."""
        script = """(field, value) => {
            field.focus();
            field.value = value;
            for (const kind of field.tagName === "SELECT" ? ["input", "change"] : ["input"])
                field.dispatchEvent(new Event(kind, {bubbles: true}));
        }"""
        self.on_first(selector, script, value)

    def type(self, text, into=None):
        """Types at the keyboard: over all that a field holds, or else wherever the focus is."""
        if into is not None:
            self.evaluate("field => { field.focus(); field.select(); }", self.element(into))
            self.press("Backspace")
        if text:
            ActionChains(self.driver).send_keys(text).perform()

    def press(self, *keys, on=None):
        """Presses keys such as "Enter" or "Shift+ArrowLeft", on an element or wherever the focus is."""
        if on is not None:
            self.focus(on)
        actions = ActionChains(self.driver)
        for chord in keys:
            *held, last = (_KEYS.get(name) or getattr(Keys, name.upper()) for name in chord.split("+"))
            for key in held:
                actions.key_down(key)
            actions.send_keys(last)
            for key in held:
                actions.key_up(key)
        actions.perform()

    def drag(self, *points):
        """Presses at the first (x, y) of the viewport, moves through the others, and lets go."""
        actions = ActionChains(self.driver, duration=0)
        pointer = actions.w3c_actions.pointer_action
        for number, (x, y) in enumerate(points):
            pointer.move_to_location(round(x), round(y))
            if number == 0:
                pointer.pointer_down()
        pointer.pointer_up()
        actions.perform()

    def emulate(self, *, paper=False, dark=False):
        """Applies the styles for print, or for a dark scheme. It doesn't reach `matchMedia`."""
        self.evaluate(_EMULATE, paper, dark)
