"""What the folders round a glob's files say: which files count, and what columns they add."""

import glob
import json
import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.paths import expanded
from liftwise.results import Presumption

# What Spark, Hadoop and Excel leave beside the data.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_.*|~\$.*|.*\._COPYING_")
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
_DELTA_LOG = "_delta_log"


def live_files(pattern: str, matches: Sequence[Path]) -> tuple[list[Path], list[Presumption]]:
    """The matches without the drafts of unfinished jobs, and without rows that were replaced."""
    named = len(list(takewhile(lambda part: glob.escape(part) == part, expanded(pattern).parts)))
    files = [path for path in matches if not _is_leftover(path, named)]
    dead = set(matches).difference(files) | replaced_files(files)
    if not (files := [path for path in files if path not in dead]):
        raise InputError(f"{pattern} matches only drafts, markers and files that were replaced.")
    skipped = [
        str(Path(*path.parts[named:]))
        for path in sorted(dead)
        if not (_MARKER.fullmatch(path.name) or _DELTA_LOG in path.parts)
    ]
    value = f"that {pattern} is {wording.counted(len(files), 'file')}"
    evidence = f"{wording.examples(skipped)} only hold drafts or replaced rows"
    return files, [Presumption("data", value, evidence)] if skipped else []


def replaced_files(files: Sequence[Path]) -> set[Path]:
    """Those that lie in a lake table's folder, and are no longer part of the table."""
    replaced: set[Path] = set()
    for folder in {folder for path in files for folder in path.absolute().parents}:
        if os.path.isdir(folder / ".hoodie") or any(folder.glob("metadata/*.metadata.json")):  # noqa: PTH112
            advice = "Read it with its own library, and pass that table as the data."
            raise _not_files(folder, "an Iceberg or Hudi table", advice)
        if is_delta_table(folder):
            live = _delta_files(folder)
            inside = (path for path in files if path.absolute().is_relative_to(folder))
            replaced.update(path for path in inside if path.absolute() not in live)
    return replaced


def is_delta_table(folder: Path) -> bool:
    return os.path.isdir(folder / _DELTA_LOG)  # noqa: PTH112 (Path raises without the right to look)


def _is_leftover(path: Path, named: int) -> bool:
    """As for Spark and Arrow, a folder that starts with _ is hidden, unless the glob names it."""
    folders = path.parts[named:-1]
    is_hidden = any(folder.startswith("_") and "=" not in folder for folder in folders)
    return is_hidden or bool(_MARKER.fullmatch(path.name))


def _delta_files(table: Path) -> set[Path]:
    """The files of a Delta table's last version, if its commits alone tell which rows it has."""
    refusal = _not_files(table, "a Delta table", "Give that folder itself as the data.")
    commits = sorted((table / _DELTA_LOG).glob("[0-9]" * 20 + ".json"))
    if not commits or int(commits[-1].stem) != len(commits) - 1:
        raise refusal
    live: dict[str, object] = {}
    try:
        for commit in commits:
            actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line]
            for file in (action["remove"] for action in actions if action.get("remove")):
                live.pop(unquote(file["path"]), None)
            for file in (action["add"] for action in actions if action.get("add")):
                live[unquote(file["path"])] = file.get("deletionVector")
            if any("delta.columnMapping.physicalName" in str(a.get("metaData")) for a in actions):
                raise refusal
    except (ValueError, KeyError, TypeError, AttributeError):
        raise refusal from None
    if any(live.values()) or not all((table / name).is_file() for name in live):
        raise refusal
    return {table / name for name in live}


def _not_files(folder: Path, kind: str, advice: str) -> InputError:
    return InputError(
        f"{folder} is {kind}, whose files also hold rows that were deleted or replaced. {advice}"
    )


def partitions(path: Path) -> list[tuple[str, str | None]]:
    """The column and value that each folder such as variant=new stands for."""
    pairs = (folder.split("=") for folder in path.absolute().parts[:-1] if folder.count("=") == 1)
    return [
        (unquote(key), None if value in _NO_VALUE else unquote(value))
        for key, value in pairs
        if key
    ]


def short_names(titles: Sequence[str]) -> list[str]:
    """What tells files apart: their names without extensions, or else their folders too."""
    paths = [Path(re.sub(r"(\.[a-zA-Z]\w*)?(\.(gz|bz2|xz|zip))?$", "", t, count=1)) for t in titles]
    for names in ([path.name for path in paths], [path.parent.name for path in paths]):
        if len(set(names)) == len(names):
            return names
    return list(titles)
