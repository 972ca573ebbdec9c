import pytest

from aucgap.checker.engine import Engine


@pytest.fixture
def engine():
    with Engine(threads=1) as engine:
        yield engine
