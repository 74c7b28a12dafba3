"""Takes files in, from the browser or from the given folder, and lets them go."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from liftwise import runs
from liftwise.errors import InputError
from liftwise.web.batches import Batch, as_argument, plain_name
from liftwise.web.pages import batch_at, start, workspace
from liftwise.web.plans import uploaded_plan
from liftwise.web.workspace import Workspace

pages = Blueprint("uploads", __name__)


@pages.post("/files")
@pages.post("/files/<key>/add")
def add(key: str | None = None) -> ResponseReturnValue:
    batch = batch_at(key) if key else workspace().new_batch()
    onward = url_for("analysis.page", key=batch.key)
    back = onward if batch.files or batch.plan else url_for("home.page")
    uploads = [
        (plain_name(upload.filename), workspace().save(upload.stream))
        for upload in request.files.getlist("files")
        if upload.filename
    ]
    work = partial(_take_in, workspace(), batch, uploads, request.form.getlist("chosen"))
    return start("Reading your files", work, back, onward)


@pages.post("/files/<key>/remove")
def remove(key: str) -> ResponseReturnValue:
    batch, name = batch_at(key), request.form.get("name", "")
    if batch.plan and batch.plan[0] == name:
        batch.plan = None
    elif name in batch.files:
        workspace().discard(batch.files[name])
        batch.remove(name)
    return redirect(url_for("analysis.page", key=key), 303)


def _take_in(
    workspace: Workspace, batch: Batch, uploads: list[tuple[str, Path]], chosen: list[str]
) -> None:
    """The batch gets all of the files or, after a refusal or a cancel, none."""
    involved = [*batch.files.values(), *(path for _, path in uploads)]
    try:
        named = [*uploads, *((as_argument(name), workspace.in_folder(name)) for name in chosen)]
        larger = _with_files(batch, named)
        larger.tables({})  # the previews are the slow part, and are kept
        runs.stop_if_cancelled()
        batch.files, batch.plan = larger.files, larger.plan
    finally:
        for path in set(involved) - set(batch.files.values()):
            workspace.discard(path)


def _with_files(batch: Batch, named: list[tuple[str, Path]]) -> Batch:
    if not named:
        raise InputError("Choose at least one file.")
    if len(dict(named)) < len(named):
        raise InputError("Two of those files have the same name. Rename one of them.")
    larger = replace(batch)
    for name, path in named:
        if name.lower().endswith(".toml"):
            larger.plan = name, uploaded_plan(name, path)
        else:
            larger.add(name, path)
    return larger
