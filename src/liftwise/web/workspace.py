"""All that the page may read and all that it keeps: uploads, the given folder, and jobs."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.project import RESULTS, is_project
from liftwise.web.batches import Batch
from liftwise.web.jobs import Job
from liftwise.web.projects import OpenProject

#: The key of the given folder's project. Any other is a demo.
OWN = "own"
LARGEST_UPLOAD = 10**9
TOO_LARGE = (
    f"An upload can be at most {LARGEST_UPLOAD / 1e9:g} GB. Larger files are read where they are "
    "if you start liftwise serve with their folder."
)
MOST_LISTED = 200
_MOST_FOLDERS = 2000
_DATA = re.compile(
    r".*\.(csv|tsv|txt|parquet|pq|jsonl?|ndjson|xls[xmb]?|ods|gz|bz2|xz|zip)", re.IGNORECASE
)
#: Seconds that cancelled work gets to tidy up before the server exits without it.
_GRACE = 0.5


class Workspace(ExitStack):
    """Leaving it stops the jobs and removes the uploads."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__()
        if folder and not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")
        self.folder = folder.resolve() if folder else None
        self.batches: dict[str, Batch] = {}
        self.jobs: dict[str, Job] = {}
        self.projects: dict[str, OpenProject] = {}
        if self.folder and is_project(self.folder):
            self.projects[OWN] = OpenProject(self.folder)
        scratch = TemporaryDirectory(prefix="liftwise-serve-", ignore_cleanup_errors=True)
        self.scratch = Path(self.enter_context(scratch))
        self.callback(self._stop_jobs)

    def new_batch(self) -> Batch:
        batch = Batch(new_key())
        self.batches[batch.key] = batch
        return batch

    def new_path(self) -> Path:
        """No part of a path is ever the user's own text."""
        return self.scratch / new_key()

    def save(self, upload: IO[bytes]) -> Path:
        path = self.new_path()
        try:
            with path.open("wb") as copy:
                shutil.copyfileobj(upload, copy, 1 << 20)
        except OSError as error:
            path.unlink(missing_ok=True)
            raise InputError(f"The upload cannot be kept: {error.strerror}.") from None
        return path

    def discard(self, path: Path) -> None:
        """Delete an upload. A file of the given folder is the user's own, and stays."""
        if path.is_relative_to(self.scratch):
            path.unlink(missing_ok=True)

    def listing(self) -> dict[str, Path]:
        """The given folder's data files by their paths within it."""
        return dict(islice(self._data_files(), MOST_LISTED))

    def in_folder(self, name: str) -> Path:
        if path := self.listing().get(name):
            return path
        raise InputError(f"{wording.quoted(name)} is not one of the folder's data files.")

    def _data_files(self) -> Iterator[tuple[str, Path]]:
        if not self.folder:
            return
        for parent, folders, names in islice(os.walk(self.folder), _MOST_FOLDERS):
            stored = RESULTS if is_project(parent) else None
            folders[:] = sorted(name for name in folders if name[0] != "." and name != stored)
            for name in sorted(filter(_DATA.fullmatch, names)):
                path = Path(parent, name)
                target = Path(os.path.realpath(path))  # a link may lead out of the folder
                is_shown = name.isprintable() and not name.startswith((".", "~$"))
                if is_shown and target.is_relative_to(self.folder) and os.path.isfile(target):  # noqa: PTH113
                    yield path.relative_to(self.folder).as_posix(), target

    def _stop_jobs(self) -> None:
        for job in list(self.jobs.values()):
            job.cancel()
        for job in list(self.jobs.values()):
            job.thread.join(_GRACE)


def new_key() -> str:
    return secrets.token_hex(6)
