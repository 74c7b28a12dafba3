"""A job's page: its progress, and then its report and downloads."""

import io
import time
from collections.abc import Callable
from typing import Any

from flask import Blueprint, abort, redirect, render_template, send_file, url_for
from flask.typing import ResponseReturnValue

from liftwise.readout import Readout
from liftwise.render.page import render_report
from liftwise.specs.plans import plan_text
from liftwise.web.findings import Finding
from liftwise.web.jobs import Job
from liftwise.web.pages import analysis, workspace

pages = Blueprint("work", __name__)

#: Seconds that a request for progress is held, so that the end is heard at once.
_POLL = 0.3
_DOWNLOADS: dict[str, Callable[[Readout[Any]], bytes]] = {
    "report.html": lambda readout: render_report(readout.result).encode(),
    # Without the byte order mark, Excel misreads every name that is not ASCII.
    "effects.csv": lambda readout: readout.to_csv().encode("utf-8-sig"),
    "plan.toml": lambda readout: plan_text(readout.result.spec).encode(),
}


@pages.get("/work/<key>")
def page(key: str) -> ResponseReturnValue:
    job = _job(key)
    if not job.has_ended():
        return render_template("progress.html", key=key, job=job)
    if job.refusal:
        return redirect(f"{job.back}&refused={key}")
    if job.onward:
        return redirect(job.onward)
    finding = _finding(key)
    change = analysis.address_of(finding.readout.result.spec, finding.batch)
    return render_template("finding.html", key=key, finding=finding, change=change)


@pages.get("/work/<key>/progress")
def progress(key: str) -> ResponseReturnValue:
    job = _job(key)
    has_ended = job.has_ended(_POLL)
    return {"ended": has_ended, "step": job.run.step, "seconds": int(time.monotonic() - job.began)}


@pages.post("/work/<key>/cancel")
def cancel(key: str) -> ResponseReturnValue:
    _job(key).cancel()
    return redirect(url_for(".page", key=key), 303)


@pages.get("/work/<key>/downloads/<name>")
def download(key: str, name: str) -> ResponseReturnValue:
    return attachment(_finding(key).readout, name)


def attachment(readout: Readout[Any], name: str) -> ResponseReturnValue:
    content = (_DOWNLOADS.get(name) or abort(404))(readout)
    return send_file(io.BytesIO(content), as_attachment=True, download_name=name)


@pages.get("/work/<key>/data/<name>")
def demo_data(key: str, name: str) -> ResponseReturnValue:
    """A demo's files, to see what such data look like and to repeat its command."""
    finding = _finding(key)
    if not (finding.story and name in finding.batch.files):
        abort(404)
    return send_file(finding.batch.files[name], as_attachment=True, download_name=name)


def _job(key: str) -> Job:
    return workspace().jobs.get(key) or abort(404)


def _finding(key: str) -> Finding:
    outcome = _job(key).outcome
    return outcome if isinstance(outcome, Finding) else abort(404)
