"""A project as the page shows it: its stored results, or its last update while that is news."""

from pathlib import Path
from typing import TYPE_CHECKING

from liftwise.errors import InputError
from liftwise.io.paths import Confined
from liftwise.specs.project import RESULTS, SETTINGS, TESTS
from liftwise.specs.update import UpdateSpec

if TYPE_CHECKING:
    from liftwise.project.overview import Overview


class OpenProject:
    """`story` says, for a demo, what was simulated."""

    def __init__(self, folder: Path, story: str = "") -> None:
        self.folder, self.story = folder, story
        self._kept: tuple[object, Overview] | None = None

    def overview(self) -> "Overview":
        """An update knows more than it stores, such as why a test could not be read."""
        from liftwise.project.update import last_update

        version = self._version()
        if self._kept is None or self._kept[0] != version:
            self._kept = version, last_update(UpdateSpec(str(self.folder)))
        return self._kept[1]

    def update(self) -> None:
        from liftwise.project.update import update

        self._version()
        overview = update(UpdateSpec(str(self.folder)), Confined(self.folder))
        self._kept = self._version(), overview

    def _version(self) -> object:
        """Changes with the project's own files, none of which may lie outside it."""
        patterns = SETTINGS, f"{TESTS}/*", f"{RESULTS}/*/*.json", f"{RESULTS}/*/*.txt"
        paths = [path for pattern in patterns for path in self.folder.glob(pattern)]
        folder = Confined(self.folder)
        for path in paths:
            if not folder.holds(path):
                name = path.relative_to(self.folder)
                raise InputError(f"{name} leads outside the folder, which alone is read here.")
        return {path: path.lstat().st_mtime_ns for path in paths}
