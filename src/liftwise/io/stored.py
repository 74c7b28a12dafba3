"""Stored results: a typed result as JSON, with a format number, and back."""

import json
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from liftwise.errors import InputError
from liftwise.results import Result, plain
from liftwise.results.aa import AaRolloutsResult, AaSplitsResult, AaSwitchbackResult
from liftwise.results.ab import AbResult
from liftwise.results.calc import CalcResult
from liftwise.results.did import DidResult
from liftwise.results.plan import PlanResult, RolloutPlanResult, SwitchbackPlanResult
from liftwise.results.review import ReviewResult
from liftwise.results.surrogate import SurrogateResult
from liftwise.results.switchback import SwitchbackResult
from liftwise.results.update import UpdateResult
from liftwise.specs import spec_type
from liftwise.specs.options import Kind, Omitted

#: Raised only with a migration here that brings every earlier format up to date.
FORMAT = 1
#: By the verb, and whether it worked on placebo rollouts.
_TYPES: dict[tuple[str, bool], type[Result]] = {
    ("ab", False): AbResult,
    ("did", False): DidResult,
    ("switchback", False): SwitchbackResult,
    ("surrogate", False): SurrogateResult,
    ("calc", False): CalcResult,
    ("review", False): ReviewResult,
    ("update", False): UpdateResult,
    ("plan", False): PlanResult,
    ("plan", True): RolloutPlanResult,
    ("aa", False): AaSplitsResult,
    ("aa", True): AaRolloutsResult,
}
_OF_BLOCKS: dict[str, type[Result]] = {"plan": SwitchbackPlanResult, "aa": AaSwitchbackResult}


def result_text(result: Result, **beside: Any) -> str:
    """Strict JSON, with "inf" and "nan" as text.

    The spec is written with its defaults, so that a later change to one cannot alter its meaning.
    """
    fields = msgspec.to_builtins(result, enc_hook=lambda scalar: scalar.item())  # NumPy's scalars
    content = {"format": FORMAT, "verb": result.design, **beside, "result": plain(fields, str)}
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def read_result(path: str | PathLike[str]) -> Result:
    try:
        content = json.loads(Path(path).read_bytes())
        version = content["format"]
        if version == FORMAT:
            return _result(content["verb"], content["result"])
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a result that save or --save wrote: "
            f"{type(error).__name__}, {error}."
        ) from error
    raise InputError(f"{path} has format {version!r}; this liftwise reads format {FORMAT}.")


def _result(verb: str, fields: dict[str, Any]) -> Result:
    def restored(value: Any, _: Kind) -> str | Omitted:
        return value if isinstance(value, str) else Omitted(**value)

    if (verb, False) not in _TYPES:
        raise KeyError(verb)
    kind = spec_type(verb)
    spec = kind.build(fields["spec"] | kind.map_objects(fields["spec"], restored))
    result_type = _TYPES[verb, getattr(spec, "is_panel", False)]
    if getattr(spec, "block", None):
        result_type = _OF_BLOCKS.get(verb, result_type)
    return msgspec.convert(fields | {"spec": spec}, result_type, strict=False)
