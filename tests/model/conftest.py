"""`run` scores a frame with each export in turn, in its real engine."""

import pytest
from support import engines


@pytest.fixture(scope="session")
def postgresql():
    with engines.postgresql_server() as server:
        yield server


@pytest.fixture(params=[*engines.READ_TEXT, "onnx"])
def run(request):
    if request.param == "postgresql":
        return request.getfixturevalue("postgresql").run
    return getattr(engines, f"run_{request.param}")
