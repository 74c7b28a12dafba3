"""Plan files: a spec stored as TOML, with paths relative to the file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs import VERBS, spec_type
from liftwise.specs.base import Spec
from liftwise.specs.options import Data, Kind, NamedData, Object
from liftwise.specs.spelling import written_options

#: Raised only with a migration here that brings every earlier format up to date.
FORMAT = 1
_LARGEST_FILE = 1 << 20
_STANDARD_INPUT = "-"


def read_plan(path: str | os.PathLike[str], data: Any = None) -> Spec:
    """The spec in a plan file. `data` takes the place of the plan's own."""
    options = _parsed(Path(path))
    version, verb = options.pop("format", FORMAT), options.pop("verb", None)
    if version != FORMAT:
        raise InputError(f"{path} has format {version!r}; this liftwise reads format {FORMAT}.")
    if verb not in VERBS:
        hint = wording.suggestion(str(verb or ""), VERBS)
        raise InputError(f'{path} must name its verb, as in verb = "ab". {hint}')
    kind = spec_type(verb)
    try:
        for name, declared in kind.options().items():
            if isinstance(declared.kind, Object) and name in options:
                raise InputError(f"`{name}` is a Python object, which a plan cannot hold.")
        options = _with_paths(kind, options, lambda file: str(Path(path).parent / file))
        return kind.build(options | ({} if data is None else {"data": data}))
    except ValueError as error:
        raise InputError(f"In {path}: {error}") from None


def _parsed(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > _LARGEST_FILE:
        raise InputError(f"{path} is larger than 1 MB, the limit for a plan file.")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from error


def plan_text(spec: Spec, folder: Path | None = None) -> str:
    """The spec as a plan file that will stand in this folder. Tables in memory are left out."""
    import tomli_w

    declared = spec.options()
    options = {
        name: value
        for name, value in written_options(spec).items()
        if not isinstance(declared[name].kind, Object | Data) or _is_named(value)
    }
    if missing := [name for name in written_options(spec) if name not in (*options, "data")]:
        raise InputError(f"`{missing[0]}` is an object in memory, which a plan cannot hold.")
    if folder is not None:
        options = _with_paths(type(spec), options, lambda file: _relative(file, folder))
    for name, value in options.items():  # tables without names are plainer as a list
        if isinstance(declared[name].kind, NamedData) and all(key.isdigit() for key in value):
            options[name] = list(value.values())
    return tomli_w.dumps({"format": FORMAT, "verb": spec.verb, **options})


def input_paths(spec: Spec) -> list[str]:
    """Every path or glob that the spec reads."""
    paths: list[str] = []
    _with_paths(type(spec), vars(spec), paths.append)
    return paths


def _is_named(value: Any) -> bool:
    return all(
        isinstance(table, str) for table in (value.values() if isinstance(value, dict) else [value])
    )


def _relative(path: str, folder: Path) -> str:
    return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()


def _with_paths(
    kind: type[Spec], options: Mapping[str, Any], move: Callable[[str], object]
) -> dict[str, Any]:
    """The options with every path moved. With a database, they are names of tables and stay."""

    def moved(table: Any, _: Kind) -> Any:
        return move(table) if isinstance(table, str) and table != _STANDARD_INPUT else table

    return {**options, **({} if options.get("db") else kind.map_objects(options, moved))}
