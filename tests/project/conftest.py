import pytest

from tests.project.team import Team


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path / "team")
