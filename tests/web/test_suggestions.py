"""The form as it first appears, for files as people save them."""

import pandas as pd
import pytest

from liftwise.specs.ab import AbSpec
from liftwise.web.batches import Batch
from liftwise.web.drafts import Draft

DAYS = [f"2026-03-{day:02}" for day in range(1, 7)]


def rows(header, row, count=24):
    return "\n".join([header, *map(row, range(count))]) + "\n"


def arm(n):
    return ("Old page", "New page")[n % 2]


def drafted(tmp_path, files, values=None, changed=()):
    batch = Batch("key")
    for name, content in files.items():
        if content is not None:
            (tmp_path / name).write_text(content, encoding="utf-8")
        batch.add(name, tmp_path / name)
    state = Draft(batch, values or {}, changed).state
    return {name: "|".join(words) for name, words in state.items()}


PEOPLE = rows(
    "User ID;age;Group;Revenue (€);pre_spend;gate",
    lambda n: f"{n};{20 + n};{arm(n)};{'#N/A' if n == 3 else f'{n},5 €'};{n};{'ab'[n // 12]}",
)
CASES = {
    "people": (
        {"a.csv": PEOPLE},
        "ask=units,arm=Group,control=Old page,unit=User ID,metrics=Revenue (€),"
        "covariates=pre_spend",
    ),
    "totals": (
        {"a.csv": "variant,visitors,buyers\nA,900,30\nB,910,41\n"},
        "ask=totals,arm=variant,control=A,count=visitors,metrics=buyers",
    ),
    "a file for each arm": (
        dict.fromkeys(("control.csv", "new.csv"), rows("minutes", str)),
        "data=*.csv,ask=units,arm=file,control=control,metrics=minutes",
    ),
    "a test and its mended copy": (
        dict.fromkeys(("a (1).csv", "a.csv"), rows("variant,y", lambda n: f"{arm(n)},{n}")),
        "ask=units,arm=variant,control=Old page,metrics=y",
    ),
    "logs, the events first": (
        {
            "b.csv": rows("user_id,paid_at,amount", lambda n: f"{n},{DAYS[n % 6]},{n}"),
            "a.csv": rows("user_id,variant,ts", lambda n: f"{n},{arm(n)},{DAYS[0]}"),
        },
        "ask=logs,events=b.csv,arm=variant,control=Old page,unit=user_id,time=ts,"
        "event_time=paid_at,metrics=amount=sum(amount)",
    ),
    "a rollout": (
        {"a.csv": rows("city,day,live,y", lambda n: f"c{n // 6},{DAYS[n % 6]},{n > 20:d},{n}")},
        "ask=live,unit=city,time=day,treated=live,metric=y",
    ),
    "a panel known only by its shape": (
        {"a.csv": rows("depot,date,rides", lambda n: f"d{n // 6},{DAYS[n % 6]},{n}")},
        "ask=named,unit=depot,time=date,metric=rides",
    ),
    "a switchback": (
        {"a.csv": rows("ts,rule,wait", lambda n: f"{DAYS[n // 4]},{arm(n // 4)},{n}")},
        "ask=turns,time=ts,arm=rule,control=Old page,metrics=wait",
    ),
    "past tests": ({"a.csv": rows("test,lift,se", lambda n: f"t{n},0.01,0.02")}, "ask=past"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_situation_and_the_columns_are_suggested(tmp_path, case):
    files, expected = CASES[case]
    pairs = dict(pair.split("=", 1) for pair in expected.split(","))
    assert drafted(tmp_path, files) == {"data": "a.csv"} | pairs


def test_a_sheet_for_each_arm_is_stacked(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for sheet in ("new", "control"):
            pd.DataFrame({"user_id": [1, 2], "y": [3, 4]}).to_excel(book, sheet_name=sheet)
    state = drafted(tmp_path, {"a.xlsx": None})
    assert (state["arm"], state["control"]) == ("sheet", "control")


def test_a_ragged_row_past_the_start_does_not_spoil_the_preview(tmp_path):
    table = rows("variant,y", lambda n: f"{arm(n)},{n}{',' * (n == 2500)}", 9000)
    assert drafted(tmp_path, {"a.csv": table})["metrics"] == "y"


def test_another_arm_column_gets_its_own_control_and_other_choices_stay(tmp_path):
    chosen = {"ask": ["units"], "data": ["a.csv"], "control": ["Old page"], "metrics": ["age"]}
    state = drafted(tmp_path, {"a.csv": PEOPLE}, chosen | {"arm": ["gate"]}, ["arm"])
    assert (state["control"], state["metrics"]) == ("a", "age")
    state = drafted(tmp_path, {"a.csv": PEOPLE}, chosen | {"arm": ["Group", "gate"]}, ["arm"])
    assert state["control"] == "Group=Old page|gate=a"


def test_a_plans_options_stay_whatever_file_it_is_given(tmp_path):
    batch = Batch("key", plan=("plan.toml", AbSpec("agreed.csv", arm="gate", metrics=("y=age/2",))))
    (tmp_path / "stored").write_text(PEOPLE, encoding="utf-8")
    batch.add("export.csv", tmp_path / "stored")
    state = {"ask": ["units"], "data": ["export.csv"], "arm": ["gate"], "metrics": ["y=age/2"]}
    assert Draft(batch, {}).state == Draft(batch, state, ["data"]).state == state
