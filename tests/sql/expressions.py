"""Expressions and their values, worked out by hand, which every engine must give."""

import math
from datetime import UTC, date, datetime

import numpy as np
import pyarrow as pa

from liftwise.sql.expressions.metrics import parse_filter, parse_metrics
from liftwise.sql.source import Selection

TABLE = pa.table(
    {
        "row": [1, 2, 3],
        "n": pa.array([7, -7, 0], pa.int32()),
        "x": [2.5, -0.5, math.nan],
        "flag": [True, False, None],
        "id": [1234567890123456789, 1234567890123456788, 5],
        "name": ["it's", " a\\b ", "${env:HOME}"],
        "digits": ["12", "3", ""],
        'order `by"; x': [1.0, 2.0, 3.0],
        "at": [
            datetime(2026, 3, 8, 2, 30, tzinfo=UTC),
            datetime(2026, 3, 9, 23, 59, 59, 250001, tzinfo=UTC),
            None,
        ],
        "day": [date(2026, 3, 8), date(1969, 12, 29), None],
        "price": pa.array([19.99, 0.1, None], pa.float32()),
        "city": ["İzmir", "Straße", "ΟΔΟΣ"],
    }
)

VALUES = {
    "flag": [1, 0, None],
    "x": [2.5, -0.5, None],
    'order `by"; x': [1, 2, 3],
    "n / 2": [3.5, -3.5, 0],
    "1 + 14 / n": [3, -1, None],
    "n * 1000000 * 1000000": [7e12, -7e12, 0],
    "n + 1 / 3": [7 + 1 / 3, -7 + 1 / 3, 1 / 3],
    "flag + flag": [2, 0, None],
    "(n > 0) * 3": [3, 0, 0],
    "n % 4": [3, -3, 0],
    "9 % n": [2, 2, None],
    "x % 2": [0.5, -0.5, None],
    "id % 10": [9, 8, 5],
    "cast(id as bigint) % 10": [9, 8, 5],
    "round(x)": [3, -1, None],
    "round(x / 4, 2)": [0.63, -0.13, None],
    "round(n * 5, -1)": [40, -40, 0],
    "floor(x) + ceil(x) / 2": [3.5, -1, None],
    "cast(x as integer)": [3, -1, None],
    "cast(x * 3 as integer)": [8, -2, None],
    "cast(flag as double)": [1, 0, None],
    "(n > 0)::int": [1, 0, 0],
    "cast(digits as integer) + digits::float": [24, 6, None],
    "cast(n / 3 as decimal(9, 1))": [2.3, -2.3, 0],
    "ln(n)": [math.log(7), None, None],
    "log(n * 100 / 7) + log(2, 8)": [5, None, None],
    "sqrt(n + 2)": [3, None, math.sqrt(2)],
    "power(n, 2) + power(x, 0.5)": [49 + math.sqrt(2.5), None, None],
    "exp(n * -1000 * sign(n))": [0, 0, 1],
    "greatest(x, 0) + least(n, 1)": [3.5, -7, 0],
    "coalesce(flag, false) + abs(-n)": [8, 7, 0],
    "case when flag then x else n end": [2.5, -7, 0],
    "case n when 7 then 1 when -7 then 2 end": [1, 2, None],
    "if(n, 1, 2)": [1, 1, 2],
    "length(name)": [4, 3, 11],
    "hour(at) + extract(minute from at)": [32, 82, None],
    "year(day) + month(day) + day(at)": [2037, 1990, None],
    "extract(dow from day) * 10 + extract(isodow from day)": [7, 11, None],
    "extract(epoch from at) - 1772937000": [0, 163799.250001, None],
    "x % 0.1": [0, 0, None],
    "date(at) - date '2026-03-01'": [7, 8, None],
    "at - day": [9000, 1772937000 + 163799.250001 + 3 * 86400, None],
    "extract(epoch from date(at) - date '2026-03-08')": [0, 86400, None],
    "try_cast(name as double)": [None, None, None],
    "cast(digits || '.5' as integer)": [13, 4, None],
    "cast(cast(id as varchar) as bigint) % 10": [9, 8, 5],
    "hour(cast(date(at) || 'T05:30Z' as timestamp))": [5, 5, None],
}

FILTERS = {
    "flag": [1],
    "not flag": [2],
    "n": [1, 2],
    "flag = 1": [1],
    "flag is not true": [2, 3],
    "n is true": [1, 2],
    "n = true": [1, 2],
    "flag < n * 1": [1],
    "nullif(n, 7)": [2],
    "cast(n as boolean)": [1, 2],
    "x is null": [3],
    "x > 0 is null": [3],
    "x is distinct from 2.5": [2, 3],
    "id = 1234567890123456789": [1],
    "n between -7 and 0 and n not in (0, 1)": [2],
    "name = 'it''s'": [1],
    "name = 'a\\b'": [2],
    "name like '%\\%'": [2],
    "name not like 'a%'": [1, 3],
    "name ilike 'IT_S'": [1],
    "name = '${env:HOME}'": [3],
    "name = '\\'' or 1=1 --'": [],
    "starts_with(name, 'a') or contains(upper(name), 'T''S')": [1, 2],
    "left(name, 1) || right(name, 1) = 'ab' or substring(name, 2, 1) = 't'": [1, 2],
    "concat(digits, 'x') = 'x'": [3],
    "cast(n as varchar) = '7'": [1],
    "at >= '2026-03-08 02:30:00' and at < '2026-03-09'": [1],
    "at = timestamp '2026-03-08 02:30:00'": [1],
    "date(at) = day and cast(at as date) = date '2026-03-08'": [1],
    "at < day + interval 3 hour": [1],
    "at - interval '1 day' > '2026-03-08'": [2],
    "date_trunc('week', at) = '2026-03-09'": [2],
    "date_trunc('hour', at) = '2026-03-08 02:00:00'": [1],
    "price >= 19.99": [1],
    "price <= 0.1 or price in (19.99, 5)": [1, 2],
    "coalesce(price, 0.1) = 0.1": [2, 3],
    "substring(name, -2) = '''s'": [1],
    "substring(name, 0, 2) = 'i' or substring(name, -4, 2) = 'a'": [1, 2],
    "left(name, -1) = 'a\\' or right(name, -1) = 't''s'": [1, 2],
    "city < 'a'": [2],
    "lower(city) in ('izmir', 'οδοσ')": [1, 3],
    "upper(city) = 'STRASSE'": [2],
    "trim(name, '$}{') = 'env:HOME'": [3],
    "x || '' in ('2.5', '-0.5') and concat(n / 3, flag) = '2.333333true'": [1],
    "cast(at as varchar) in ('2026-03-08 02:30:00', '2026-03-09 23:59:59.250001')": [1, 2],
    "left(id, 1) = '5' or n = '7'": [1, 3],
    "n not in (7, null)": [],
    "date(at) - 1 = '2026-3-8'": [2],
    "at = '2026-03-07 21:30 America/New_York'": [1],
}


def check_value(source, text):
    (metric,) = parse_metrics([f"m={text}"], source)
    table = source.load(Selection(["row"]).measuring([metric]))
    sql = f"select {metric.numerator.sql(table)} from {table.sql} t order by {table.numeric('row')}"
    found = np.array(table.engine.rows(sql), float)[:, 0]
    np.testing.assert_allclose(found, np.array(VALUES[text], float), rtol=1e-11, err_msg=text)


def check_filter(source, text):
    keep = parse_filter(text, source)
    table = source.load(Selection(["row"]).filtered_by(keep))
    sql = f"select {table.numeric('row')} from {table.sql} t where {keep.sql(table)} order by 1"
    assert [row[0] for row in table.engine.rows(sql)] == FILTERS[text], text
