"""The files that a path or glob names. Readers and writers share it, so they cannot disagree."""

import filecmp
import glob
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from fnmatch import fnmatch, fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from liftwise.errors import InputError, OutOfReachError
from liftwise.specs.plans import STANDARD_INPUT


def expanded(path: str | os.PathLike[str]) -> Path:
    """With ~/ as the home folder. Any other name that starts with ~ is a file's own."""
    return Path(path).expanduser() if os.fspath(path).startswith("~/") else Path(path)


def matching(pattern: str) -> list[Path]:
    """The file of this very name or, failing that, the files that match it as a glob."""
    path = expanded(pattern)
    if os.path.exists(path):  # noqa: PTH110 (Path raises on a name that is too long)
        return [path]
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (it may be absolute)
    return [Path(match) for match in matches if Path(match).is_file()]


def files_of(pattern: str) -> list[Path]:
    """With all that are in a folder, such as a lake table's."""
    paths = [inner for path in matching(pattern) for inner in (path, *sorted(path.glob("**/*")))]
    return [path for path in paths if path.is_file()]


def would_read(pattern: str, target: Path) -> bool:
    """Whether the reader opens this file under any name, or would once it had been written."""
    if pattern == STANDARD_INPUT:
        with suppress(AttributeError, OSError, ValueError):  # closed, or no file is behind it
            return os.path.samestat(os.fstat(sys.stdin.fileno()), target.stat())
        return False
    if any(is_same_file(path, target) for path in matching(pattern)):
        return True
    return _fits(target.parts, Path(os.path.realpath(expanded(pattern))).parts)


def is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def _fits(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not (parts and pattern):
        return not (parts or pattern)
    if pattern[0] == "**":
        return len(pattern) == 1 or _fits(parts, pattern[1:]) or _fits(parts[1:], pattern)
    is_match = parts[0] == pattern[0] or fnmatch(parts[0], pattern[0])
    return is_match and _fits(parts[1:], pattern[1:])


class Opened:
    """The files that have been read, and a copy of each stream, which cannot be read again.

    The copies are removed with this object, or when Python exits.
    """

    def __init__(self) -> None:
        self._files: set[Path] = set()
        self._copies: dict[Path, Path] = {}
        self._folder: TemporaryDirectory[str] | None = None

    def require_in_reach(self, table: str, db: str | None) -> None:
        """Called before a table is read. The caller's own code and commands may read any."""

    def file(self, path: Path) -> Path:
        """A regular file with the bytes of this file or pipe."""
        if not path.is_file():
            return self._copy(path.absolute())
        self._files.add(path.absolute())
        return path

    def standard_input(self) -> Path:
        if sys.stdin is None:
            raise InputError("Standard input is closed, so - names no data.")
        return self._copy(Path(STANDARD_INPUT))

    def includes(self, target: Path) -> bool:
        """A pipe does not say which file fed it, so there the bytes are compared."""
        return any(is_same_file(path, target) for path in self._files) or (
            target.is_file()
            and any(filecmp.cmp(copy, target, shallow=False) for copy in self._copies.values())
        )

    def _copy(self, stream: Path) -> Path:
        if stream not in self._copies:
            self._folder = self._folder or TemporaryDirectory(prefix="liftwise-")
            copy = Path(self._folder.name) / f"stream_{len(self._copies)}"
            # Kept alive here: Python aborts if it frees standard input at exit, during a read.
            stdin = sys.stdin
            source = stream.open("rb") if stream.is_absolute() else nullcontext(stdin.buffer)
            with source as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            self._copies[stream] = copy
        return self._copies[stream]


class Offered(Opened):
    """Files that go by given names. A session that has these opens no other file or database."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        super().__init__()
        self.files = dict(files)

    def require_in_reach(self, table: str, db: str | None) -> None:
        if db:
            raise OutOfReachError("Only the files that were given are read here, and no database.")

    def matching(self, pattern: str) -> list[str]:
        """This very name or, failing that, the names that match it as a glob."""
        if pattern in self.files:
            return [pattern]
        return sorted(name for name in self.files if fnmatchcase(name, pattern))


class Confined(Opened):
    """A session that has this opens nothing outside the folder, and no database."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder.resolve()

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.folder)

    def require_in_reach(self, table: str, db: str | None) -> None:
        if db:
            raise OutOfReachError("Its data are in a database, and only the folder is read here.")
        self._require_inside(expanded(table), is_stream=table == STANDARD_INPUT)
        for path in files_of(table):
            self._require_inside(path)

    def file(self, path: Path) -> Path:
        self._require_inside(path)
        return super().file(path)

    def _require_inside(self, path: Path, *, is_stream: bool = False) -> None:
        if is_stream or not self.holds(path):
            raise OutOfReachError("Its data are outside the folder, which alone is read here.")
