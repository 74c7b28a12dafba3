"""Writes a file whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from liftwise.errors import InputError
from liftwise.io.paths import Opened, expanded, would_read
from liftwise.runs import stop_if_cancelled
from liftwise.specs.base import Spec
from liftwise.specs.plans import input_paths, plan_text, read_plan

File = str | os.PathLike[str]

#: How messages name the option. It belongs to no spec, so the command line respells it by this.
OVERWRITE = "`overwrite=True`"


@contextmanager
def writing(path: File) -> Iterator[Path]:
    """Yield a draft path, which replaces the target only on success."""
    target = target_of(path)
    with draft_for(path) as draft:
        yield draft
        stop_if_cancelled()
        if target.exists():
            _copy_access(target, draft)
        draft.replace(target)


@contextmanager
def draft_for(path: File) -> Iterator[Path]:
    """A path in a private folder beside the target, which goes even if Python exits first."""
    target = target_of(path)
    with _reporting(path):
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is not a file.")
        with TemporaryDirectory(prefix=".liftwise-", dir=target.parent) as folder:
            yield Path(folder) / "draft"


def target_of(path: File) -> Path:
    """The file that writing to a path replaces, behind any links."""
    return Path(os.path.realpath(expanded(path)))


def write_text(path: File, text: str) -> None:
    with writing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def save_plan(spec: Spec, path: File, *, overwrite: bool = False) -> None:
    """A file that already holds this plan is left as it is, with its comments."""
    require_not_input(spec, path)
    text = plan_text(spec, expanded(path).parent)
    if _plan_in(expanded(path)) == text:
        return
    with _reporting(path):
        if not overwrite and _has_content(target_of(path)):
            raise _refusal(path, "it exists, and does not hold this plan")
    require_unprotected(path, overwrite=overwrite)
    write_text(path, text)


def require_not_input(spec: Spec, path: File, opened: Opened | None = None) -> None:
    """Refuse to write where the spec reads, so that no slip can overwrite the data."""
    target = target_of(path)
    with _reporting(path):
        was_read = opened is not None and opened.includes(target)
        if was_read or any(would_read(pattern, target) for pattern in input_paths(spec)):
            raise InputError(f"Cannot write {path}: it is among the input files.")


def require_unprotected(path: File, *, overwrite: bool) -> None:
    """Replacing a file needs only the right to its folder, so the system would not object."""
    target = target_of(path)
    with _reporting(path):
        if overwrite or not target.is_file():
            return
        if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
            raise _refusal(path, "it is read-only")
    if _plan_in(target):
        raise _refusal(path, "it holds a plan")


def _refusal(path: File, cause: str) -> InputError:
    return InputError(f"Cannot write {path}: {cause}. To replace it, add {OVERWRITE}.")


def _has_content(target: Path) -> bool:
    return target.is_file() and target.stat().st_size > 0


def _plan_in(path: Path) -> str | None:
    """The plan that a file holds, as it would be saved."""
    with suppress(InputError, OSError):
        return plan_text(read_plan(path), path.parent) if _has_content(path) else None
    return None


def _copy_access(old: Path, new: Path) -> None:
    """The mode, and the group to which it gives rights. Only root can keep the owner too."""
    status = old.stat()
    for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(new, owner, status.st_gid)
    shutil.copymode(old, new)


@contextmanager
def _reporting(path: File) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
