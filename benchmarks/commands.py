"""The whole `fit` command, start-up included, beside a pandas and statsmodels script that prints a summary.

ODDSMITH_BENCHMARK_MEGABYTES sets the size of the large file (1,000). It is kept in build/benchmarks.
"""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks import synthetic
from benchmarks.harness import SEARCHES, Contest, Peer, workload

CREDIT = Path(__file__).parent.parent / "examples" / "credit.csv"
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


def command(*words):
    """The warm-up leaves every library's bytecode compiled, as an installer would."""
    settings = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(SEARCHES / "bytecode")}
    line = [sys.executable, *map(str, words)]
    return lambda: subprocess.run(line, check=True, capture_output=True, env=settings)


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


@workload("command-small", "Whole command, a 4,454-row CSV", target=2)
def small():
    return contest(CREDIT, "Status", "bad", "c")


@workload("command-large", f"Whole command, a {MEGABYTES:,} MB CSV", target=5)
def large():
    return contest(large_file(MEGABYTES), "y", "1", "pyarrow")
