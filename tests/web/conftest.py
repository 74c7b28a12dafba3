import pytest

from tests.web.chromium import page, server  # noqa: F401
from tests.web.client import Site, Workspace


@pytest.fixture
def folder(tmp_path):
    """The folder that the page is given. Its parent holds what the page must not reach."""
    (tmp_path / "given").mkdir()
    return tmp_path / "given"


@pytest.fixture
def site(folder):
    with Workspace(folder) as workspace:
        yield Site(workspace)
