"""The page tests rely on hearing of every error and request."""

POLICY = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:"
ICON = '<link rel="icon" href="data:,">'


def write_page(path, body):
    policy = f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    path.write_text(f'<!doctype html><meta charset="utf-8">{policy}{ICON}<main>{body}</main>')
    return path


def test_errors_and_requests_are_heard(show, tmp_path):
    body = '<img src="/picture.png"><script>console.error("logged"); throw new Error("thrown")</script>'
    page = show(write_page(tmp_path / "page.html", body))
    page.wait_until("() => watchedFaults.length >= 3")
    heard = " ".join(page.evaluate("() => watchedFaults.splice(0)"))
    assert all(word in heard for word in ("logged", "thrown", "picture.png"))


def test_media_keys_and_the_pointer_reach_the_page(show, tmp_path):
    body = """<style>
        @media print { #screen { display: none } }
        @media screen and (prefers-color-scheme: dark) { #light { display: none } }
    </style><input><p id="screen">a</p><p id="light">b</p><script>
        window.heard = [];
        for (const kind of ["pointerdown", "pointerup"]) addEventListener(kind, at => heard.push(at.clientX));
    </script>"""
    page = show(write_page(tmp_path / "page.html", body))
    page.type("12,5", into="input")
    page.press("Shift+ArrowLeft", "Backspace")
    assert page.value("input") == "12,"
    page.drag((300, 200), (350, 200), (400, 200))
    assert page.evaluate("() => heard") == [300, 400]
    page.emulate(dark=True)
    assert (page.count_visible("#screen"), page.count_visible("#light")) == (1, 0)
    page.emulate(paper=True, dark=True)
    assert (page.count_visible("#screen"), page.count_visible("#light")) == (0, 1)
    page.leave_and_come_back()
    assert page.count("input") == 1
