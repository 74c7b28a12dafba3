"""Puts the pages together behind their guards."""

from flask import Flask, render_template
from flask.typing import ResponseReturnValue
from jinja2 import ChoiceLoader, PackageLoader
from werkzeug.exceptions import HTTPException

from liftwise.errors import InputError
from liftwise.render.page import environment
from liftwise.version import __version__
from liftwise.web import words
from liftwise.web.guards import Keys, guard
from liftwise.web.pages import analysis, calculators, home, project, uploads, work
from liftwise.web.workspace import LARGEST_UPLOAD, TOO_LARGE, Workspace

_TROUBLES = {
    404: ("There is no such page", "Files and results last only until liftwise is stopped."),
    413: ("That is too large", TOO_LARGE),
    500: (
        "Something went wrong",
        "This is a fault in liftwise, and not in your data. Its terminal has the details.",
    ),
}


def create_app(workspace: Workspace, keys: Keys) -> Flask:
    app = Flask(__name__)
    app.config.update(WORKSPACE=workspace, MAX_CONTENT_LENGTH=LARGEST_UPLOAD + (1 << 20))
    guard(app, keys)
    _share_templates(app)
    app.jinja_env.globals.update(
        workspace=workspace, version=__version__, largest=LARGEST_UPLOAD, too_large=TOO_LARGE
    )
    for module in (home, calculators, uploads, analysis, work, project):
        app.register_blueprint(module.pages)
    app.register_error_handler(HTTPException, _trouble)
    app.register_error_handler(InputError, _unreadable)
    return app


def _share_templates(app: Flask) -> None:
    """The page's templates can use the report's parts and styles, and escape as they do."""
    report = environment()
    app.jinja_options = {
        "loader": ChoiceLoader([PackageLoader("liftwise.web"), PackageLoader("liftwise.render")]),
        "autoescape": True,
        **{
            name: getattr(report, name)
            for name in ("undefined", "trim_blocks", "lstrip_blocks", "finalize")
        },
    }
    for table in ("filters", "tests", "globals"):
        getattr(app.jinja_env, table).update(getattr(report, table))
    app.jinja_env.filters["signature"] = words.signature


def _trouble(error: HTTPException) -> ResponseReturnValue:
    status = error.code or 500
    title, text = _TROUBLES.get(status, (error.name, error.description))
    return render_template("trouble.html", title=title, text=text), status


def _unreadable(error: InputError) -> ResponseReturnValue:
    return render_template("trouble.html", title="That cannot be read", text=str(error)), 422
