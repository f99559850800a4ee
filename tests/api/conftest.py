from pathlib import Path

import pandas as pd
import pytest

CREDIT = Path(__file__).parents[2] / "examples" / "credit.csv"


@pytest.fixture(scope="module")
def credit():
    return pd.read_csv(CREDIT).assign(Status=lambda table: (table.Status == "bad") * 1)
