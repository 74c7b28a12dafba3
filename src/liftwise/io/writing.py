"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from liftwise.errors import InputError
from liftwise.runs import stop_if_cancelled
from liftwise.specs.base import Spec
from liftwise.specs.plans import input_paths, plan_text


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path, which replaces the target only on success."""
    with draft_for(path) as draft:
        yield draft
        stop_if_cancelled()
        draft.replace(Path(path).resolve())


@contextmanager
def draft_for(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A path in a temporary folder beside the target, which goes even if Python exits first."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a file.")
    try:
        with TemporaryDirectory(prefix=".liftwise-", dir=target.parent) as folder:
            yield Path(folder) / "draft"
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with writing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def save_plan(spec: Spec, path: str | os.PathLike[str]) -> None:
    require_not_input(spec, path)
    write_text(path, plan_text(spec, Path(path).parent))


def require_not_input(spec: Spec, path: str | os.PathLike[str]) -> None:
    """Refuse to write where the spec reads, so that no slip can overwrite the data."""
    target = Path(path).resolve()
    for pattern in input_paths(spec):
        if target == Path(pattern).resolve() or target.match(str(Path(pattern).resolve())):
            raise InputError(f"Cannot write {path}: it is among the input files.")
