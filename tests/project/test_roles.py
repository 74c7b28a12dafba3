"""Suggested columns, on tables whose right answer is plain to a person."""

import numpy as np
import pytest

from liftwise.io.session import Session
from liftwise.specs.base import DataSpec
from liftwise.tables.roles import likely_control, suggest_roles


def roles_of(table):
    with Session() as session:
        return suggest_roles(session.open(table, DataSpec()))


def test_a_table_of_users():
    rng = np.random.default_rng(0)
    roles = roles_of(
        {
            "User ID": np.arange(200),
            "device": rng.choice(["phone", "tablet"], 200).tolist(),
            "testGroup": rng.choice(["Holdout", "New"], 200).tolist(),
            "time_on_page": rng.random(200),
            "pre_revenue": rng.random(200),
            "signed_up": ["2026-03-02"] * 200,
        }
    )
    assert (roles.unit, roles.arm, roles.control) == ("User ID", "testGroup", "Holdout")
    assert (roles.time, roles.categories) == ("signed_up", ("device",))
    assert (roles.metrics, roles.covariates) == (("time_on_page",), ("pre_revenue",))


@pytest.mark.parametrize(
    ("labels", "control"),
    [(["B", "A"], "A"), (["Mail", "No Mail"], "No Mail"), (["red", "blue"], None)],
)
def test_the_control_is_the_arm_that_says_so(labels, control):
    assert likely_control(labels) == control


def test_a_file_with_mixed_line_ends_can_be_looked_at(tmp_path):
    (path := tmp_path / "u.csv").write_bytes(b"arm,y\r\n" + b"control,1\r\nnew,2\n" * 50)
    assert roles_of(str(path)).metrics == ("y",)
