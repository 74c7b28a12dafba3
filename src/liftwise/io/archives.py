"""Takes files out of their archives."""

import bz2
import gzip
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from liftwise.errors import InputError

ZIP = b"PK\x03\x04"
_COMPRESSIONS: dict[tuple[bytes, ...], tuple[str, Callable[[Path], Any]]] = {
    (b"\x1f\x8b",): ("a gzip", gzip.open),
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): ("a bzip2", bz2.open),
    (b"\xfd7zXZ",): ("an xz", lzma.open),
}
_DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile)
# Workbooks are zip archives too, which have one of these.
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}


def starts_with(path: Path, marks: bytes | tuple[bytes, ...]) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(marks)


def decompressed(name: str, path: Path, scratch_file: Callable[[], Path]) -> Path:
    for marks, (kind, open_packed) in _COMPRESSIONS.items():
        if starts_with(path, marks):
            try:
                with open_packed(path) as packed:
                    return _saved(packed, scratch_file())
            except _DAMAGE:
                raise InputError(f"{name} is {kind} file that is cut short or damaged.") from None
    return path


def unzipped(name: str, path: Path, scratch_file: Callable[[], Path]) -> dict[str, Path] | None:
    """The data files in a zip archive by their names, or None if this is something else."""
    if not starts_with(path, ZIP):
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if _WORKBOOK_PARTS.intersection(archive.namelist()):
                return None
            files = {}
            for member in sorted(filter(_may_be_data, archive.namelist())):
                with archive.open(member) as packed:
                    files[member] = _saved(packed, scratch_file())
            return files
    except _DAMAGE:
        raise InputError(
            f"{name} is not a workbook or zip archive that can be read; it may be cut short."
        ) from None
    except RuntimeError:
        raise InputError(
            f"{name} is locked with a password or packed in an unusual way. Unpack it first."
        ) from None


def _may_be_data(member: str) -> bool:
    path = PurePosixPath(member.lower())
    is_hidden = any(part.startswith((".", "__macosx")) for part in path.parts)
    is_document = path.stem in ("readme", "license") or path.suffix in (".md", ".pdf")
    return not (member.endswith("/") or is_hidden or is_document)


def _saved(packed: Any, path: Path) -> Path:
    with path.open("wb") as copy:
        shutil.copyfileobj(packed, copy, 1 << 20)
    return path
