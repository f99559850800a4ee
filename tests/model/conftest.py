"""`run` scores a frame with each export in turn, in its real engine."""

import pytest
from support import engines


@pytest.fixture(scope="session")
def postgresql():
    with engines.postgresql_server() as server:
        yield server


@pytest.fixture(scope="session")
def spark():
    with engines.spark_session() as session:
        yield session


@pytest.fixture(params=[*engines.READ_TEXT, "onnx"])
def run(request):
    if request.param in ("postgresql", "spark"):
        return request.getfixturevalue(request.param).run
    return getattr(engines, f"run_{request.param}")
