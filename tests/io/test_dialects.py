"""One table, written in many ways, gives the clean answer or a refusal: never another number."""

import csv
import random
from datetime import datetime, timedelta

import pytest

import liftwise as lw
from liftwise import InputError

MARKS = [("", "."), (",", "."), (".", ","), ("", ","), ("\u00a0", ","), ("'", ".")]
MONEY = ["{}", "{}", "{} €", "${}", "EUR {}", "CA${}", " {} "]
DATES = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y/%m/%d", "%d %b %Y", "%A, %B %d, %Y"),
    *("%Y-%m-%dT%H:%M:%S+01:00", "%Y-%m-%d %H:%M America/New_York", "%m/%d/%y %I:%M %p"),
]
LAUNCH = datetime(2026, 1, 12)


def clean_table(rng, decimals):
    """Rows of (market, week, sales): around a thousand, with some zeros."""
    return [
        (
            market,
            LAUNCH + timedelta(weeks=week),
            round(rng.uniform(700, 1500), decimals) * (rng.random() > 0.1),
        )
        for market in ("Orléans", "Lyon", "Nîmes", "Metz", "Nice")
        for week in range(-5, 4)
    ]


def write(path, rows, decimals, rng):
    (group, mark), money, dates = rng.choice(MARKS), rng.choice(MONEY), rng.choice(DATES)
    zero, case = rng.choice([None, None, " -   ", "-"]), rng.choice([str, str.upper])

    def amount(value):
        digits = f"{value:,.{decimals}f}".translate(str.maketrans({",": group, ".": mark}))
        return zero if zero and not value else money.format(digits)

    lines = [
        [case(market) if week > LAUNCH else market, week.strftime(dates), amount(sales)]
        for market, week, sales in rows
    ]
    if rng.random() < 0.3:
        for week in sorted({row[1] for row in rows}):
            total = sum(row[2] for row in rows if row[1] == week)
            lines.append(["Total", week.strftime(dates), amount(total)])
    rng.shuffle(lines)
    above = rng.choice([[], [["Weekly sales"], []]])
    below = rng.choice([[], [["Grand total", "", amount(sum(row[2] for row in rows))]]])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=rng.choice(",;\t|"))
        writer.writerows([*above, ["Market", "Week", "Sales"], *lines, *below])


def answer(path, seed):
    """The estimate from a dialect, or its refusal, and the estimate by hand."""
    rng = random.Random(seed)
    decimals = rng.choice([0, 0, 2, 3])
    rows = clean_table(rng, decimals)
    write(path, rows, decimals, rng)
    expected = sum(
        sales * (1 if market == "Lyon" else -1 / 4) * (1 / 4 if week >= LAUNCH else -1 / 5)
        for market, week, sales in rows
    )
    options = {"unit": "market", "time": "week", "metric": "sales", "scale": "level", "draws": 20}
    try:
        readout = lw.did(path, **options, treated_units="Lyon", launch=LAUNCH.date())
    except InputError as error:
        return error, expected
    return readout.effects[0].estimate, expected


def test_every_dialect_gives_the_clean_answer_or_a_refusal(tmp_path):
    answers = {seed: answer(tmp_path / "panel.csv", seed) for seed in (*range(20), 136)}
    read = {seed: pair for seed, pair in answers.items() if isinstance(pair[0], float)}
    assert len(read) > len(answers) / 2
    for seed, (estimate, expected) in read.items():
        assert estimate == pytest.approx(expected), seed
