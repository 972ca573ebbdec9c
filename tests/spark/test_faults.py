"""On every launch, the plans spread the rows and every field of the result is DuckDB's."""

import pytest

from aucgap.simulator import FAULTS
from tests.spark.launches import assert_parity, written
from tests.spark.sessions import started
from tests.spark.spreading import spreading, watched


@pytest.mark.every_fault
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_parity(tmp_path, fault):
    config, rows = written(fault, tmp_path / "launch")
    with started("local[2]", tmp_path, watched(tmp_path)) as session, spreading(session, rows):
        assert_parity(fault, config)
