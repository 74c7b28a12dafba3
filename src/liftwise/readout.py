"""What every verb returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftwise import progress
from liftwise.errors import InputError
from liftwise.interrupts import interruptible
from liftwise.io.export import write_batches
from liftwise.io.writing import require_not_input, save_plan, write_text, writing
from liftwise.render.records import arrow_table, csv_text, records
from liftwise.render.text import render_text
from liftwise.results import Check, Effect, Result, Verdict, plain
from liftwise.specs.base import Spec
from liftwise.specs.spelling import command, fingerprint
from liftwise.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

File = str | PathLike[str]


def require_free(path: File, spec: Spec, plan: Path | None) -> None:
    """Refuse to write over the data, or over the plan file that was run."""
    require_not_input(spec, path)
    if plan and Path(path).resolve() == plan.resolve():
        raise InputError(f"Cannot write {path}: it is the plan file that is being run.")


@dataclass(frozen=True, repr=False)
class Readout:
    """A verdict, the effects behind it, and the checks that say whether to trust them."""

    result: Result
    #: The plan file that was run, if any.
    plan: Path | None = None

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
            "confidence": spec.confidence,
            "command": command(spec),
            "fingerprint": fingerprint(spec),
            "version": __version__,
            "seed": getattr(spec, "seed", None),
        }
        return {key: plain(value) for key, value in content.items()}

    def to_pandas(self) -> Any:
        """A pandas DataFrame with a row for each effect."""
        return arrow_table(records(self.result)).to_pandas()

    def to_polars(self) -> Any:
        """A Polars DataFrame with a row for each effect."""
        return import_module("polars").from_arrow(arrow_table(records(self.result)))

    def to_csv(self, path: File | None = None) -> str:
        """The rows of `to_pandas` as CSV. With a path, it is also written there."""
        text = csv_text(records(self.result))
        if path is not None:
            with writing(self._free(path)) as draft:
                # Without the byte order mark, Excel misreads every name that is not ASCII.
                draft.write_text(text, encoding="utf-8-sig", newline="")
        return text

    def to_markdown(self, path: File | None = None) -> str:
        """The whole readout as Markdown. With a path, it is also written there."""
        from liftwise.render.markdown import render_markdown

        text = render_markdown(self.result)
        if path is not None:
            write_text(self._free(path), text)
        return text

    def report(self, path: File) -> None:
        """Write the report: one HTML file, with its charts, that loads nothing from outside."""
        with writing(self._free(path)) as draft, progress.showing("Drawing the report"):
            from liftwise.render.page import render_report

            draft.write_text(render_report(self.result), encoding="utf-8")

    def plot(self) -> list["Figure"]:
        """The report's charts as matplotlib figures, each named by its `get_label()`."""
        from liftwise.render.charts import canvas, charts_of

        return canvas.Figures(map(canvas.figure, charts_of(self.result)))

    def save_plan(self, path: File) -> None:
        """Write the plan file that repeats this analysis."""
        save_plan(self.result.spec, self._free(path))

    def export_units(self, path: File) -> None:
        """Write the unit table of `ab`, as Parquet if the path ends so and otherwise as CSV."""
        from liftwise.randomized.audit import unit_table

        with interruptible(), progress.showing("Exporting the units"):
            write_batches(self._free(path), unit_table(self.result.spec))

    def _free(self, path: File) -> Path:
        require_free(path, self.result.spec, self.plan)
        return Path(path)

    def _repr_html_(self) -> str:
        from liftwise.render.page import render_fragment

        return render_fragment(self.result)

    def __repr__(self) -> str:
        return render_text(self.result)
