"""What every verb returns, and the one way from a spec to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from liftwise.errors import InputError, refusing_what_cannot_fit
from liftwise.io.inputs import Inputs
from liftwise.io.paths import Opened, expanded, is_same_file
from liftwise.io.session import Session
from liftwise.io.writing import (
    require_not_input,
    require_unprotected,
    save_plan,
    write_text,
    writing,
)
from liftwise.render import progress
from liftwise.results import Check, Effect, Result, Verdict, plain, view
from liftwise.specs.base import Spec
from liftwise.specs.spelling import (
    Caller,
    command,
    detached,
    fingerprint,
    respelled,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

File = str | PathLike[str]
R_co = TypeVar("R_co", bound=Result, covariant=True)


def execute(
    spec: Spec, plan: Path | None = None, caller: Caller = "python", opened: Opened | None = None
) -> "Readout[Any]":
    """Run a spec. Its verb, and the libraries that the verb needs, load on first use."""
    session = Session(opened)
    with refusing_what_cannot_fit(), progress.showing("Reading the data"), session:
        result: Result = import_module(f"liftwise.verbs.{spec.verb}").analyse(spec, session)
    result = replace(result, name=result.name or (plan.stem if plan else None))
    return Readout(completed(result, session, caller), plan, Inputs.of(spec, session.opened))


def completed(result: Result, session: Session, caller: Caller) -> Result:
    """A verb's result with the session's records, without the data, and in the caller's words."""
    result = replace(
        result,
        spec=detached(result.spec),
        ledger=session.ledger,
        presumptions=(*session.presumptions, *result.presumptions),
        queries=tuple(session.queries),
    )
    return result.reworded(partial(respelled, spec_type=type(result.spec), caller=caller))


def require_free(path: File, spec: Spec, plan: Path | None, opened: Opened | None = None) -> None:
    """Refuse to write over the data, or over the plan file that was run."""
    require_not_input(spec, path, opened)
    if plan and is_same_file(expanded(path), plan):
        raise InputError(f"Cannot write {path}: it is the plan file that is being run.")


@dataclass(frozen=True, repr=False)
class Readout(Generic[R_co]):
    """A verdict, the effects behind it, and the checks that say whether to trust them.

    Its methods never write over the data. They replace a read-only file, or a different plan, only
    with `overwrite=True`.
    """

    #: Everything that was found, in the verb's own type. It holds none of the data.
    result: R_co
    #: The plan file that was run, if any.
    plan: Path | None = None
    _inputs: Inputs | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Readout, (self.result, self.plan)

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def effects(self) -> tuple[Effect, ...]:
        return self.result.effects

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.result.checks

    @property
    def details(self) -> Mapping[str, Any]:
        """What is particular to the verb, as `to_dict` gives it."""
        details: dict[str, Any] = plain(self.result.details)
        return details

    @property
    def sql(self) -> str:
        """The queries that were run, in order."""
        return "".join(f"{query};\n\n" for query in self.result.queries)

    def to_dict(self) -> dict[str, Any]:
        """Everything, as strict JSON holds it."""
        result, spec = self.result, self.result.spec
        content = {
            "design": result.design,
            "verdict": result.verdict,
            "effects": result.effects,
            "checks": result.checks,
            "details": result.details,
            "notes": result.notes,
            "ledger": result.ledger,
            "presumptions": result.presumptions,
            "confidence": spec.confidence,
            "command": command(spec),
            "fingerprint": fingerprint(spec),
            "version": result.version,
            "seed": getattr(spec, "seed", None),
        }
        return {key: plain(view(value)) for key, value in content.items()}

    def to_pandas(self) -> Any:
        """A pandas DataFrame with a row for each effect."""
        return self._arrow_table().to_pandas()

    def to_polars(self) -> Any:
        """A Polars DataFrame with a row for each effect."""
        return import_module("polars").from_arrow(self._arrow_table())

    def to_csv(self, path: File | None = None, *, overwrite: bool = False) -> str:
        """The rows of `to_pandas` as CSV. With a path, it is also written there."""
        from liftwise.render.records import csv_text, records

        text = csv_text(records(self.result))
        if path is not None:
            with writing(self._free(path, overwrite)) as draft:
                # Without the byte order mark, Excel misreads every name that is not ASCII.
                draft.write_text(text, encoding="utf-8-sig", newline="")
        return text

    def to_markdown(self, path: File | None = None, *, overwrite: bool = False) -> str:
        """The whole readout as Markdown. With a path, it is also written there."""
        from liftwise.render.markdown import render_markdown

        text = render_markdown(self.result)
        if path is not None:
            write_text(self._free(path, overwrite), text)
        return text

    def report(self, path: File, *, overwrite: bool = False) -> None:
        """Write the report: one HTML file, with its charts, that loads nothing from outside."""
        with writing(self._free(path, overwrite)) as draft, progress.showing("Drawing the report"):
            from liftwise.render.page import render_report

            draft.write_text(render_report(self.result), encoding="utf-8")

    def plot(self) -> list["Figure"]:
        """The report's charts as matplotlib figures, each named by its `get_label()`."""
        from liftwise.render.charts import canvas, charts_of

        return canvas.Figures(map(canvas.figure, charts_of(self.result)))

    def save(self, path: File, *, overwrite: bool = False) -> None:
        """Write the whole result as JSON, for `liftwise.load` to open. It holds no unit's data."""
        from liftwise.io.stored import result_text

        write_text(self._free(path, overwrite), result_text(self.result))

    def save_plan(self, path: File, *, overwrite: bool = False) -> None:
        """Write the plan file that repeats this analysis."""
        require_free(path, self.result.spec, self.plan, self._opened)
        save_plan(self.result.spec, path, overwrite=overwrite)

    def export_units(self, path: File, *, overwrite: bool = False) -> None:
        """Write the unit table of `ab`, as Parquet if the path ends so and otherwise as CSV."""
        from liftwise.io.export import write_batches
        from liftwise.results.ab import AbResult
        from liftwise.verbs.ab import unit_table

        if not isinstance(result := self.result, AbResult):
            raise InputError(f"Only ab has a unit table to export, and this is {result.design}.")
        if self._inputs is None:
            raise InputError("A readout that was saved or pickled has no units. Run it again.")
        with (
            refusing_what_cannot_fit(),
            progress.showing("Exporting the units"),
            Session(self._opened) as session,
        ):
            spec = self._inputs.attached_to(result.spec)
            write_batches(self._free(path, overwrite), unit_table(spec, session, result))

    def _arrow_table(self) -> Any:
        from liftwise.render.records import arrow_table, records

        return arrow_table(records(self.result))

    @property
    def _opened(self) -> Opened | None:
        return self._inputs.opened if self._inputs else None

    def _free(self, path: File, overwrite: bool) -> Path:
        require_free(path, self.result.spec, self.plan, self._opened)
        require_unprotected(path, overwrite=overwrite)
        return Path(path)

    def _repr_html_(self) -> str:
        from liftwise.render.page import render_fragment

        return render_fragment(self.result)

    def __repr__(self) -> str:
        from liftwise.render.text import render_text

        return render_text(self.result)
