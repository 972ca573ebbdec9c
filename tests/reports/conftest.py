import pytest

import aucgap
from aucgap.simulator import Scenario, simulate

SCENARIOS = {
    "leak in a shadow log": Scenario(faults=("time-leakage",), rows=10_000, random=True),
    "missing feature in an A/B log": Scenario(faults=("missing-features",), rows=10_000, form="ab"),
}


@pytest.fixture(scope="session", params=SCENARIOS)
def checked(request):
    """The result of a real check."""
    launch = simulate(SCENARIOS[request.param])
    return aucgap.check(**launch.tables, config=launch.config)
