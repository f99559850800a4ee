"""Starts an installed app, and asks it for its page, its example and a model's results."""

import json
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

ASKED = {
    "analysis": {
        "source": {"file": "credit.csv"},
        "outcome": "Status",
        "event": "bad",
        "models": [{"terms": [{"column": "Records"}]}],
    },
    "screen": {"step": "threshold"},
}

with subprocess.Popen([sys.argv[1], "app", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
    try:
        address = server.stdout.readline().strip()
        fetch = build_opener(ProxyHandler({})).open
        for path in ("", "static/app.css", "static/app.js", "static/vega.js"):
            assert fetch(address + path, timeout=60).read(), path
        fetch(address + "example", b"", timeout=60)
        answer = fetch(address + "work/view", json.dumps(ASKED).encode(), timeout=60).readlines()[-1]
        assert b"the model catches" in answer, answer[:500]
    finally:
        server.terminate()
