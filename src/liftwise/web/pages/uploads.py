"""Takes files in, from the browser or from the given folder, and lets them go."""

from functools import partial

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from liftwise.errors import InputError
from liftwise.web.batches import Batch, plain_name
from liftwise.web.pages import batch_at, start, workspace
from liftwise.web.plans import uploaded_plan

pages = Blueprint("uploads", __name__)


@pages.post("/files")
@pages.post("/files/<key>/add")
def add(key: str | None = None) -> ResponseReturnValue:
    batch = batch_at(key) if key else workspace().new_batch()
    onward = url_for("analysis.page", key=batch.key)
    try:
        _take_in(batch)
    except InputError as error:
        work = partial(_refuse, str(error))
    else:
        work = partial(_look_through, batch)
    back = onward if batch.files or batch.plan else url_for("home.page")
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


def _take_in(batch: Batch) -> None:
    uploads = [upload for upload in request.files.getlist("files") if upload.filename]
    chosen = request.form.getlist("chosen")
    if not (uploads or chosen):
        raise InputError("Choose at least one file.")
    for name in chosen:
        batch.add(f"./{name}" if name.startswith("-") else name, workspace().in_folder(name))
    # Plans come last, so that a bad one does not cost the data that came with it.
    named = [(plain_name(upload.filename or ""), upload) for upload in uploads]
    if len(dict(named)) < len(named):
        raise InputError("Two of those files have the same name. Rename one of them.")
    for name, upload in sorted(named, key=lambda pair: _is_plan(pair[0])):
        path = workspace().save(upload.stream)
        if _is_plan(name):
            batch.plan = name, uploaded_plan(name, path)
            continue
        if earlier := batch.files.get(name):
            workspace().discard(earlier)
        batch.add(name, path)


def _is_plan(name: str) -> bool:
    return name.lower().endswith(".toml")


def _look_through(batch: Batch) -> None:
    batch.tables({})


def _refuse(message: str) -> None:
    raise InputError(message)
