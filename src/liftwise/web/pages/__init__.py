"""One module for each part of the site, and what they share."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from flask import abort, current_app, redirect, request, url_for
from flask.typing import ResponseReturnValue

from liftwise.web.batches import Batch
from liftwise.web.forms import Values
from liftwise.web.jobs import Job
from liftwise.web.workspace import Workspace, new_key

#: Seconds to wait for a job, so that a quick one never shows its progress.
_PATIENCE = 0.4


def workspace() -> Workspace:
    kept: Workspace = current_app.config["WORKSPACE"]
    return kept


def batch_at(key: str) -> Batch:
    return workspace().batches.get(key) or abort(404)


def with_values(url: str, values: Values) -> str:
    """A form lives in its address, so that Reload and Back bring it back."""
    return f"{url}&{urlencode(values, doseq=True)}" if values else url


def start(
    title: str, work: Callable[[], Any], back: str, onward: str | None = None
) -> ResponseReturnValue:
    """Every post ends here and in a redirect, so that no reload repeats it."""
    job = workspace().jobs[key := new_key()] = Job(title, work, back, onward)
    job.has_ended(_PATIENCE)
    return redirect(url_for("work.page", key=key), 303)


def refusal() -> str | None:
    """Why the job that sent the user back here came to nothing."""
    job = workspace().jobs.get(request.args.get("refused", ""))
    return job.refusal if job else None
