"""Output is whole or an error, and replaces only a file of its own kind."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import oddsmith as od
from oddsmith.cli.running import run

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"
COMMAND = [sys.executable, "-m", "oddsmith"]


def fit(data):
    return od.fit(data, "Status ~ Age", event="bad")


@pytest.fixture(scope="module")
def model():
    return fit(CREDIT)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, model):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CREDIT, "credit.csv")
    model.save("model.json")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "write",
    [
        lambda model: fit("credit.csv").save("credit.csv"),
        lambda model: fit(pl.scan_csv("credit.csv")).save("credit.csv"),
        lambda model: model.save("credit.csv"),
        lambda model: model.save("rows.json"),
        lambda model: model.predict_to("credit.csv", pl.scan_csv("credit.csv")),
        lambda model: model.predict_to("credit.csv", od.read("credit.csv")),
        lambda model: model.predict_to("rows.json", CREDIT),
        lambda model: model.predict_to("rows.parquet", pl.scan_parquet("rows.parquet")),
        lambda model: model.predict_to("scored.csv", pl.scan_csv("scored.csv")),
        lambda model: model.predict_to("model.json", CREDIT),
        lambda model: model.predict_to("notes.txt", CREDIT),
        lambda model: model.report("credit.csv"),
        lambda model: model.export("python", "analysis.py"),
        lambda model: model.export("sql", "credit.csv"),
        lambda model: model.export("onnx", "model.json"),
    ],
)
def test_no_call_replaces_a_file_of_another_kind(folder, model, write):
    rows = pl.read_csv(CREDIT, n_rows=50)
    rows.write_json("rows.json")
    rows.write_parquet("rows.parquet")
    rows.hstack(model.predict(rows)).write_csv("scored.csv")
    Path("notes.txt").write_text("One line of notes")
    Path("analysis.py").write_text("import oddsmith\n")
    before = contents(folder)
    with pytest.raises(od.DataError, match="would destroy it"):
        write(model)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["predict", "model.json", str(CREDIT), "--output", "credit.csv"],
        ["fit", str(CREDIT), "Records ~ Age", "--save", "credit.csv"],
        ["fit", str(CREDIT), "Records ~ Age", "--show", "effects", "--output", "model.json"],
        ["screen", str(CREDIT), "Records", "--output", "credit.csv"],
        ["export", "model.json", "--to", "sql", "--output", "credit.csv"],
    ],
)
def test_no_command_replaces_a_file_of_another_kind(folder, capsys, arguments):
    before = contents(folder)
    assert run(arguments) == 2
    assert "would destroy it" in capsys.readouterr().err
    assert contents(folder) == before


@pytest.mark.parametrize(
    "suffix", ["csv", "tsv", "csv.gz", "parquet", "parquet.gz", "arrow", "json", "jsonl"]
)
def test_predictions_replace_predictions(model, suffix):
    rows = pl.read_csv(CREDIT)
    for count in (0, 5, 7):
        model.predict_to(f"alone.{suffix}", rows.head(count), interval=count == 5)
    assert od.read(f"alone.{suffix}").height == 7
    for _ in range(2):
        assert run(["predict", "model.json", "credit.csv", "--output", f"scored.{suffix}"]) == 0
        assert run(["show", "model.json", "--show", "effects", "--output", f"effects.{suffix}"]) == 0


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("model.json", od.Model.save),
        ("model", od.Model.save),
        ("page.html", od.Model.report),
        ("model.sql", lambda model, path: model.export("sql", path)),
        ("model.py", lambda model, path: model.export("python", path)),
        ("model.js", lambda model, path: model.export("javascript", path)),
        ("model.onnx", lambda model, path: model.export("onnx", path)),
    ],
)
def test_each_kind_replaces_its_own_unless_it_is_write_protected(model, name, write):
    write(model, name)
    first = Path(name).read_bytes()
    os.chmod(name, 0o400)
    with pytest.raises(od.DataError, match="write-protected"):
        write(model.decide(0.3), name)
    assert Path(name).read_bytes() == first
    os.chmod(name, 0o600)
    write(model.decide(0.3), name)
    assert Path(name).read_bytes() != first
    assert os.stat(name).st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("write", "advice"),
    [
        (lambda model: model.report("report.pdf"), ".html"),
        (lambda model: model.scores().report("report.PDF"), ".html"),
        (lambda model: od.worksheet("sheet.html", key="key.pdf"), ".html"),
        (lambda model: model.save("model.onnx"), ".json"),
        (lambda model: model.export("sql", "model.py"), ".sql"),
    ],
)
def test_a_name_that_promises_another_format_is_refused(folder, model, write, advice):
    before = contents(folder)
    with pytest.raises(od.DataError, match=f"End the name in {advice}"):
        write(model)
    assert contents(folder) == before


def on_a_full_disk():
    """A limit on the size of files gives a short write and then an error, as a full disk does."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "unbuffered"),
    [
        (["predict", "model.json", "credit.csv"], "1"),
        (["predict", "model.json", "credit.csv"], ""),
        (["export", "model.json", "--to", "python"], "1"),
        (["show", "model.json"], "1"),
        (["show", "model.json"], ""),
        (["predict", "model.json", "credit.csv", "--output", "scored.parquet"], ""),
        (["predict", "model.json", "credit.csv", "--output", "scored.arrow"], ""),
    ],
)
def test_a_full_disk_is_an_error(folder, arguments, unbuffered):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    with open("printed", "wb") as printed:
        done = subprocess.run(
            [*COMMAND, *arguments, "--quiet"],
            stdout=printed,
            stderr=subprocess.PIPE,
            text=True,
            env=environment,
            preexec_fn=on_a_full_disk,
        )
    assert done.returncode == 2
    assert done.stderr.startswith("Error: Can't write")
    assert "too large" in done.stderr
    assert done.stderr.count("\n") == 1
    assert contents(folder).keys() == {"credit.csv", "model.json", "printed"}


def test_a_closed_output_is_an_error():
    arguments = [*COMMAND, "show", "model.json", "--quiet"]
    done = subprocess.run(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: os.close(1))
    assert done.returncode == 2
    assert done.stderr.startswith("Error: Standard output is closed")


def test_a_read_only_folder_is_an_error(folder, model):
    is_root = os.geteuid() == 0
    (locked := folder / "locked").mkdir(mode=0o555)
    if is_root:
        os.seteuid(65534)
    try:
        with pytest.raises(od.DataError, match=r"read-only|Permission denied"):
            model.save(locked / "model.json")
    finally:
        if is_root:
            os.seteuid(0)


STALLED = """
import sys, time, polars as pl, oddsmith as od
from oddsmith.io.writing import write_tables

def pieces():
    yield from [pl.DataFrame({"secret": [1]})] * 3
    print("stalled", flush=True)
    time.sleep(60)

model = od.fit("credit.csv", "Status ~ Age", event="bad", stream=True)
write_tables(pieces(), "out/scored.parquet")
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_copy_of_the_rows(folder, number):
    places = [folder / "temporary", folder / "out"]
    for place in places:
        place.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", STALLED],
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(places[0])},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == b"stalled\n"
        assert [len(list(place.glob("[o.]*"))) for place in places] == [2, 1]
        time.sleep(0.05)
        process.send_signal(number)
    assert process.returncode == -number
    assert [path for place in places for path in place.rglob("*") if path.is_file()] == []


def test_a_programs_own_handler_stays(model):
    def handler(*_):
        pass

    earlier = signal.signal(signal.SIGTERM, handler)
    try:
        model.save("model.json")
        assert signal.getsignal(signal.SIGTERM) is handler
    finally:
        signal.signal(signal.SIGTERM, earlier)
