"""The files that were given together for one analysis, and a preview of each."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.paths import Offered
from liftwise.specs.base import Spec

if TYPE_CHECKING:
    from liftwise.web.previews import Preview

MOST_FILES = 100
_LONGEST_NAME = 150

#: The options that decide what a file's columns are called.
Reading = Mapping[str, str]


@dataclass
class Batch:
    key: str
    #: Where each file is kept, by the name that the user knows it by.
    files: dict[str, Path] = field(default_factory=dict)
    #: An uploaded plan file's name and spec, which fill in the form.
    plan: tuple[str, Spec] | None = None
    _previews: dict[object, "Preview | str"] = field(default_factory=dict)
    _sheets: dict[object, tuple[str, ...]] = field(default_factory=dict)

    @property
    def offered(self) -> Offered:
        return Offered(self.files)

    def add(self, name: str, path: Path) -> None:
        if name not in self.files and len(self.files) >= MOST_FILES:
            raise InputError(f"An analysis can have at most {MOST_FILES} files.")
        # A new mapping, as a job may be going through the old one.
        self.files = {**self.files, name: path}

    def remove(self, name: str) -> None:
        self.files = {other: path for other, path in self.files.items() if other != name}

    def preview(self, name: str, reading: Reading) -> "Preview | str":
        """The file's first rows, or why it cannot be read."""
        from liftwise.web.previews import preview_of

        key = self._version(name), *reading.items()
        if key not in self._previews:
            try:
                self._previews[key] = preview_of(name, self.offered, reading)
            except InputError as error:
                self._previews[key] = str(error)
        return self._previews[key]

    def sheets(self, name: str) -> tuple[str, ...]:
        from liftwise.io.workbook import sheet_names

        if (key := self._version(name)) not in self._sheets:
            self._sheets[key] = sheet_names(self.files[name])
        return self._sheets[key]

    def _version(self, name: str) -> object:
        """A file of the given folder may be saved again at any time."""
        path = self.files[name]
        return name, path, path.exists() and path.stat().st_mtime_ns

    def tables(self, reading: Reading) -> dict[str, "Preview"]:
        """Each file that can be read and, before them, a glob for those with the same columns."""
        from liftwise.web.previews import stacked

        previews = {name: self.preview(name, reading) for name in self.files}
        readable = {name: kept for name, kept in previews.items() if not isinstance(kept, str)}
        alike = defaultdict(list)
        for name, preview in readable.items():
            alike[frozenset(map(wording.folded, preview.columns))].append(name)
        stacks = {
            pattern: stacked({name: readable[name] for name in names})
            for names in map(sorted, alike.values())
            if len(names) > 1 and self.offered.matching(pattern := _glob_of(names)) == names
        }
        return stacks | readable


def _glob_of(names: list[str]) -> str:
    start = _shared_start(names)
    end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
    return f"{glob.escape(start)}*{glob.escape(end)}"


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (letter by letter is what is wanted)


def plain_name(given: str) -> str:
    """A file's name without its folders."""
    name = wording.printable(re.split(r"[/\\]", given)[-1].strip())[-_LONGEST_NAME:]
    return as_argument(name) if name.strip(".") else "upload"


def as_argument(name: str) -> str:
    """Such that the command which repeats the analysis does not take it for an option."""
    return f"./{name}" if name.startswith("-") else name
