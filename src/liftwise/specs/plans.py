"""Plan files: a spec stored as TOML, with paths relative to the file."""

import glob
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs import VERBS, spec_type
from liftwise.specs.base import DataSpec, Spec
from liftwise.specs.options import Data, Kind, NamedData, Object
from liftwise.specs.past import WHO
from liftwise.specs.spelling import controls_of, without_password, written_options

#: Raised only with a migration here that brings every earlier format up to date.
FORMAT = 2
_LARGEST_FILE = 1 << 20
STANDARD_INPUT = "-"
#: The environment variable that lists the URLs which plans may read, with spaces between.
NAMED_SERVERS = "LIFTWISE_DB"


def plan_to_run(path: str | os.PathLike[str], data: Any = None, db: str | None = None) -> Spec:
    """The spec in a plan file, on no server but one that the user named."""
    return on_named_server(read_plan(path, data, db), path, db)


def on_named_server(spec: Spec, path: str | os.PathLike[str], db: str | None) -> Spec:
    """The spec from this file, made safe to run.

    Connecting sends the user's password, and a URL's settings can redirect it or write files. So
    the URL that is used is always the user's own, and the plan's only picks among those.
    """
    if db or not isinstance(spec, DataSpec) or not spec.db:
        return spec
    if not any(isinstance(table, str) for table in _tables(spec)):
        return replace(spec, db=None)
    shown = without_password(spec.db)
    for url in os.environ.get(NAMED_SERVERS, "").split():
        if without_password(url) == shown:
            return replace(spec, db=url)
    detour = re.search(r"[?&](hostaddr|host|service)=[^&]*", shown)
    warning = f" Its setting {detour[0][1:]} decides where that is." if detour else ""
    raise InputError(
        f"{path} reads the database {shown}, and running it would send your login there.{warning} "
        f"If you trust that server, give its URL as --db (db= in Python), or in {NAMED_SERVERS}."
    )


def read_plan(path: str | os.PathLike[str], data: Any = None, db: str | None = None) -> Spec:
    """The spec in a plan file, to look at. `data` and `db` take the place of the plan's own."""
    return spec_in(read_toml(Path(path)) | ({"db": db} if db else {}), path, data)


def spec_in(content: Mapping[str, Any], path: str | os.PathLike[str], data: Any = None) -> Spec:
    """The spec that this content gives, in a plan file at this path."""
    options = dict(content)
    version, verb = options.pop("format", 1), options.pop("verb", "")
    verb = wording.folded(str(verb))
    if str(version) not in map(str, range(1, FORMAT + 1)):
        raise InputError(f"{path} has format {version!r}; this liftwise reads 1 to {FORMAT}.")
    if verb not in VERBS:
        hint = wording.suggestion(verb, VERBS)
        raise InputError(f'{path} must name its verb, as in verb = "ab". {hint}')
    if str(version) == "1" and (verb == "did" or (verb in ("plan", "aa") and options.keys() & WHO)):
        options.setdefault("controls", "not-yet")  # the default when that analysis was agreed
    kind = spec_type(verb)
    try:
        for name, declared in kind.options().items():
            if isinstance(declared.kind, Object) and name in options:
                raise InputError(f"`{name}` is a Python object, which a plan cannot hold.")
        options = with_paths(kind, options, lambda file: located(file, Path(path).parent))
        return kind.build(options | ({} if data is None else {"data": data}))
    except ValueError as error:
        raise InputError(f"In {path}: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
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
        options = with_paths(type(spec), options, lambda file: relative(file, folder))
    for name, value in options.items():  # tables without names are plainer as a list
        if isinstance(declared[name].kind, NamedData) and all(key.isdigit() for key in value):
            options[name] = list(value.values())
    return tomli_w.dumps({"format": FORMAT, "verb": spec.verb, **options, **controls_of(spec)})


def input_paths(spec: Spec) -> list[str]:
    """Every path or glob that the spec reads, with - for standard input."""
    paths = [table for table in _tables(spec) if isinstance(table, str)]
    return [] if getattr(spec, "db", None) else paths


def _tables(spec: Spec) -> list[Any]:
    tables: list[Any] = []
    spec.map_objects(vars(spec), lambda table, _: tables.append(table))
    return tables


def _is_named(value: Any) -> bool:
    return all(
        isinstance(table, str) for table in (value.values() if isinstance(value, dict) else [value])
    )


def located(path: str, folder: Path) -> str:
    """Where a plan's path leads. Brackets in the name of the plan's folder are no pattern."""
    if path.startswith("~/") or "://" in path:
        return path
    is_glob = glob.escape(path) != path and not os.path.exists(folder / path)  # noqa: PTH110
    return str(Path(glob.escape(str(folder)) if is_glob else folder) / path)


def relative(path: str, folder: Path) -> str:
    if path.startswith("~/"):
        return path
    return Path(os.path.relpath(Path(path).resolve(), folder.resolve())).as_posix()


def with_paths(
    kind: type[Spec], options: Mapping[str, Any], move: Callable[[str], object]
) -> dict[str, Any]:
    """The options with every path moved. With a database, they are names of tables and stay."""

    def moved(table: Any, _: Kind) -> Any:
        return move(table) if isinstance(table, str) and table != STANDARD_INPUT else table

    return {**options, **({} if options.get("db") else kind.map_objects(options, moved))}
