"""Writes a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from liftwise.errors import InputError


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path beside the target, which replaces the target only on success."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a file.")
    try:
        draft.touch()
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: str | os.PathLike[str], text: str) -> None:
    with writing(path) as draft:
        draft.write_text(text, encoding="utf-8")
