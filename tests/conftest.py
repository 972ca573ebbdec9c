import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder with KuaiRand, Open Bandit and aSAH, which are not part of the project."""
    folder = os.environ.get("AUCGAP_DATA")
    if not folder:
        pytest.skip("AUCGAP_DATA is not set")
    return Path(folder).resolve()
