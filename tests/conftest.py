import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference_data():
    """The folder of public data sets, which their licences keep out of this repository."""
    folder = os.environ.get("LIFTWISE_REFERENCE_DATA")
    if folder:
        return Path(folder).resolve()
    if os.environ.get("CI"):
        pytest.fail("LIFTWISE_REFERENCE_DATA must be set in CI")
    pytest.skip("set LIFTWISE_REFERENCE_DATA to the folder of public data sets")
