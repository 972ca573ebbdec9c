"""Every field of the result is the same on both engines, on every launch."""

import pytest

from aucgap.simulator import FAULTS
from tests.spark.launches import assert_parity, written


@pytest.mark.every_fault
@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_parity(spark, tmp_path, fault):
    assert_parity(fault, written(fault, tmp_path)[0])
