"""An analysis while it is being set up: its files, its situation, and the form so far."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from liftwise.errors import InputError
from liftwise.specs.options import Data, NamedData, Option
from liftwise.sql.dialect import Dialect
from liftwise.sql.expressions.metrics import parse_metrics
from liftwise.sql.table import Schema
from liftwise.tables.roles import likely_control
from liftwise.web import suggestions
from liftwise.web.batches import Batch
from liftwise.web.forms import Values, given, offered, values_of
from liftwise.web.previews import Preview
from liftwise.web.questions import situation_of, situations

#: The options that say how to read a file, whatever is then asked of it.
READING = ("sheet", "encoding", "decimal", "date_order", "dash")
_SHAPING = ("sheet", "encoding")


class Draft:
    """`changed` names the fields that were just changed, which may call for new suggestions."""

    def __init__(self, batch: Batch, sent: Values, changed: Sequence[str] = ()) -> None:
        self.batch, self.values = batch, {name: list(words) for name, words in sent.items()}
        answers = [name for name in changed if name.startswith("ask.")]
        key = self._one(answers[-1] if answers else "ask")
        plan = batch.plan[1] if batch.plan and not key else None
        if plan:
            self.values, key = values_of(plan), situation_of(plan).key
        self.reading = {name: self._one(name) for name in _SHAPING if self._one(name)}
        self.tables = batch.tables(self.reading)
        #: The options whose values were suggested just now.
        self.suggested: set[str] = set()
        is_new = key not in situations()
        if is_new:
            key = suggestions.likely_situation(self.tables) if self.tables else "units"
        self.situation = situations()[key]
        self.spec = self.situation.spec
        if is_new or answers:
            self._start_again()
        elif plan:
            self._give_plan_its_data()
        elif {"data", "events", *_SHAPING} & set(changed) and not batch.plan:
            self._suggest_columns()
        elif "arm" in changed and "control" not in changed:
            self._suggest({"control": self._controls(lambda labels: [likely_control(labels)])})

    def _one(self, name: str) -> str:
        return next(iter(given(self.values, name)), "")

    def _table(self, name: str) -> Preview | None:
        return self.tables.get(self._one(name))

    def _labels(self, name: str) -> Sequence[str]:
        data = self._table("data")
        return data.labels.get(self._one(name), ()) if data else ()

    def _controls(self, picked: Callable[[Sequence[str]], Sequence[str | None]]) -> list[str]:
        """Labels of the arm's column or, in a factorial test, COLUMN=LABEL for each column."""
        data, columns = self._table("data"), given(self.values, "arm")
        return [
            f"{column}={label}" if len(columns) > 1 else label
            for column in columns
            for label in picked(data.labels.get(column, ()) if data else ())
            if label
        ]

    def _suggest(self, values: dict[str, list[str]]) -> None:
        self.values |= values
        self.suggested |= set(values)

    def _start_again(self) -> None:
        self.values = {name: self.values[name] for name in READING if name in self.values}
        if self.tables:
            self._suggest(suggestions.likely_tables(self.situation, self.tables))
            self._suggest_columns()

    def _give_plan_its_data(self) -> None:
        """An export is seldom saved under the name that the plan gave it."""
        spare = [name for name in self.tables if name not in self.used]
        if len(spare) == 1 and not self._table("data"):
            self._suggest({"data": spare})

    def _suggest_columns(self) -> None:
        """Columns that the user has chosen stay, as long as the files have them."""
        if data := self._table("data"):
            likely = suggestions.likely_columns(self.situation, data, self._table("events"))
            kept = {name for name in likely if self._holds_columns(name)}
            kept |= {"control"} if self._one("control") in self._labels("arm") else set()
            self._suggest({name: likely[name] for name in likely if name not in kept})

    def _holds_columns(self, name: str) -> bool:
        chosen = list(filter(None, self.values.get(name, ())))
        return bool(chosen) and set(chosen) <= {*self.columns, *self._measurable()}

    @property
    def used(self) -> list[str]:
        """The tables that the form names, the data first."""
        names = sorted(offered(self.spec), key=lambda name: name != "data")
        kinds = {name: self.spec.options()[name].kind for name in names}
        chosen = [
            word.partition("=")[2]
            if isinstance(kind, NamedData) and word not in self.tables
            else word
            for name, kind in kinds.items()
            if isinstance(kind, Data)
            for word in given(self.values, name)
        ]
        return [name for name in dict.fromkeys(chosen) if name in self.tables]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(c for name in self.used for c in self.tables[name].columns))

    @property
    def sheets(self) -> list[str]:
        return list(dict.fromkeys(s for name in self.batch.files for s in self.batch.sheets(name)))

    @property
    def state(self) -> dict[str, list[str]]:
        """What an address must hold to bring this form back."""
        names = offered(self.spec)
        return {"ask": [self.situation.key]} | {
            key: words
            for key, words in self.values.items()
            if key.partition(".")[0] in names and any(words)
        }

    def choices(self, name: str, declared: Option) -> Sequence[str] | None:
        shape = declared.kind.metavar
        if isinstance(declared.kind, Data):
            return list(self.tables)
        if name == "sheet":
            return self.sheets
        if name == "control":
            return self._controls(lambda labels: labels)
        if name == "experiment":
            return self._labels("experiment_column")
        if name in ("covariates", "segments", "strata"):
            tables = filter(None, map(self._table, ("data", "attributes")))
            own = [column for table in tables for column in table.columns]
            return self._unused(own, "metrics", "metric")
        if name == "surrogates":
            return self._unused(self.columns, "outcome")
        if shape == "COLUMN":
            return self.columns
        if shape == "[NAME=]SQL":
            return self._measurable()
        if shape in ("METRIC", "METRIC|true"):
            return self._metric_names()
        return sorted(self._labels("unit")) if shape == "UNIT" else None

    def _measurable(self) -> list[str]:
        if events := self._table("events"):
            return suggestions.log_metrics(events)
        roles = [self.tables[name].roles for name in self.used]
        numbers = [c.name for r in roles for c in r.columns if c.holds in ("numbers", "flags")]
        return self._unused(numbers)

    def _unused(self, columns: Sequence[str], *others: str) -> list[str]:
        options = ("arm", "unit", "time", "count", "treated", "start", *others)
        taken = {column for name in options for column in given(self.values, name)}
        return [column for column in dict.fromkeys(columns) if column not in taken]

    def _metric_names(self) -> list[str]:
        schema, names = Schema("", tuple(self.columns), Dialect()), []
        for option in ("metrics", "metric", "outcome"):
            for text in given(self.values, option):
                with suppress(InputError):  # which the analysis meets again, and reports
                    names.append(parse_metrics([text], schema)[0].name)
        return names
