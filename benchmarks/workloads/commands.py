"""Whole commands, start-up included, beside pandas scripts that do the same job.

ODDSMITH_BENCHMARK_MEGABYTES sets the size of the large file (1,000). It is kept in build/benchmarks.
"""

import io
import os
import pickle
import subprocess
import sys
import tarfile
from functools import partial
from itertools import product
from pathlib import Path

import oddsmith as od
from benchmarks import synthetic
from benchmarks.harness import SEARCHES, Contest, MissingInputError, Peer, workload

ROOT = Path(__file__).parents[2]
CREDIT = ROOT / "examples" / "credit.csv"
README_COMMAND = (
    *("fit", CREDIT, "Status ~ .", "--event", "bad", "--missing", "indicator", "--split", "60/20/20"),
    *("--rule", "recall >= 0.9", "--confidence", "0.95"),
    *("--save", SEARCHES / "credit.json", "--report", SEARCHES / "credit.html"),
)
COMMIT_OF_0_2_1 = "acf1123"
MEGABYTES = int(os.environ.get("ODDSMITH_BENCHMARK_MEGABYTES", "1000"))

# It imports only the model that it uses: statsmodels.api would flatter us.
SCRIPT = """
import sys
import pandas as pd
from statsmodels.discrete.discrete_model import Logit
path, label, event, engine = sys.argv[1:]
table = pd.read_csv(path, engine=engine).dropna()
outcome = (table.pop(label).astype(str) == event).astype(float)
columns = pd.get_dummies(table, drop_first=True, dtype=float).assign(Intercept=1.0)
print(Logit(outcome, columns).fit(disp=0).summary())
"""


def command(*words, **variables):
    """The warm-up leaves every library's bytecode compiled, as an installer would."""
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(SEARCHES / "bytecode")}
    line = [sys.executable, *map(str, words)]

    def call():
        done = subprocess.run(line, check=False, capture_output=True, text=True, env=settings | variables)
        if done.returncode:
            raise RuntimeError(f"{' '.join(line)} failed:\n{done.stderr}")

    return call


def contest(path, label, event, engine):
    script = command("-c", SCRIPT, path, label, event, engine)
    return Contest(
        ours=command("-m", "oddsmith", "fit", path, label, "--event", event),
        peers=[Peer(f"pandas ({engine} reader) and statsmodels", script, needs="statsmodels")],
    )


def large_file(megabytes):
    """Twenty numbers of six digits, two factors and a label."""
    import polars as pl

    path = SEARCHES / f"table-{megabytes}.csv"
    if not path.exists():
        table = pl.from_pandas(synthetic.frame(megabytes * 5_500, 20, (5, 12)))
        path.parent.mkdir(parents=True, exist_ok=True)
        table.with_columns(pl.col(pl.Float64).round_sig_figs(6)).write_csv(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


@workload("command-small", "`oddsmith fit`, a 4,454-row CSV", target=2)
def small():
    return contest(CREDIT, "Status", "bad", "c")


def source_of(commit):
    """A folder with the package as it was at this commit."""
    folder = SEARCHES / commit
    if not folder.exists():
        archive = subprocess.run(
            ["git", "archive", commit, "src"], cwd=ROOT, capture_output=True, check=False
        )
        if archive.returncode:
            raise MissingInputError("needs a clone with its history")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            for file in filter(tarfile.TarInfo.isfile, files):
                (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / file.name).write_bytes(files.extractfile(file).read())
    return folder / "src"


@workload("command-readme", "The README's command, with its report")
def readme():
    earlier = command("-m", "oddsmith", *README_COMMAND, PYTHONPATH=str(source_of(COMMIT_OF_0_2_1)))
    return Contest(command("-m", "oddsmith", *README_COMMAND), [Peer("oddsmith 0.2.1", earlier)])


@workload("command-large", f"`oddsmith fit`, a {MEGABYTES:,} MB CSV", target=5)
def large():
    return contest(large_file(MEGABYTES), "y", "1", "pyarrow")


SCORING = """
import pickle, sys
import pandas as pd
job, model, path, label, engine, output = sys.argv[1:]
table = pd.read_csv(path, engine=engine)
if job == "threshold":
    from sklearn.metrics import roc_auc_score, roc_curve
    fpr, recall, cuts = roc_curve(table[label], table["x1"])
    sys.exit(print(roc_auc_score(table[label], table["x1"]), cuts[(recall >= 0.9).argmax()]))
with open(model, "rb") as file:
    probability = pickle.load(file).predict_proba(table)[:, 1]
if job == "predict":
    table.assign(probability=probability, decision=probability >= 0.5).to_csv(output, index=False)
elif job == "decide":
    from sklearn.metrics import roc_curve
    fpr, recall, cuts = roc_curve(table[label], probability)
    print(cuts[(recall >= 0.9).argmax()])
else:
    from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score
    actual = table[label]
    print(roc_auc_score(actual, probability), log_loss(actual, probability))
    print(confusion_matrix(actual, probability >= 0.5))
"""


def saved_models(path):
    """Ours as JSON, and scikit-learn's pipeline as a pickle, both from the file's first rows."""
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    table, ours, theirs = pd.read_csv(path, nrows=5000), SEARCHES / "model.json", SEARCHES / "model.pickle"
    od.fit(table, "y").save(ours)
    labels = table.pop("y")
    encoder = make_column_transformer((OneHotEncoder(), ["f1", "f2"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, LogisticRegression(solver="newton-cholesky")).fit(table, labels)
    theirs.write_bytes(pickle.dumps(pipeline))
    return ours, theirs


def scoring_contest(job, megabytes):
    path, output = large_file(megabytes), SEARCHES / "scored.csv"
    peer_output = SEARCHES / "peer-scored.csv"
    ours, theirs = saved_models(path)
    arguments = {
        "predict": (ours, path, "--output", output),
        "evaluate": (ours, path),
        "decide": (ours, "--data", path, "--rule", "recall >= 0.9"),
        "threshold": (path, "--label", "y", "--score", "x1", "--rule", "recall >= 0.9"),
    }
    script = command("-c", SCORING, job, theirs, path, "y", "pyarrow" if megabytes > 1 else "c", peer_output)
    return Contest(
        ours=command("-m", "oddsmith", job, *arguments[job]),
        peers=[Peer("pandas and scikit-learn", script, needs="sklearn")],
    )


for job, size in product(("predict", "evaluate", "decide", "threshold"), (1, 100)):
    register = workload(f"command-{job}-{size}", f"`oddsmith {job}`, a {size} MB CSV")
    register(partial(scoring_contest, job, size))
