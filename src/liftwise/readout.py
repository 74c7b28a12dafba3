"""What every verb returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from liftwise.render.tables import write_batches
from liftwise.render.text import render_text
from liftwise.results import Check, Effect, Result, Verdict, plain
from liftwise.specs.plans import require_not_input, save_plan
from liftwise.specs.spelling import command, fingerprint
from liftwise.version import __version__


@dataclass(frozen=True, repr=False)
class Readout:
    """A verdict, the effects behind it, and the checks that say whether to trust them."""

    result: Result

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

    def save_plan(self, path: str | PathLike[str]) -> None:
        """Write the plan file that repeats this analysis."""
        save_plan(self.result.spec, path)

    def export_units(self, path: str | PathLike[str]) -> None:
        """Write the unit table of `ab`, as Parquet if the path ends so and otherwise as CSV."""
        from liftwise.designs.ab.audit import unit_table

        require_not_input(self.result.spec, path)
        write_batches(Path(path), unit_table(self.result.spec))

    def __repr__(self) -> str:
        return render_text(self.result)
