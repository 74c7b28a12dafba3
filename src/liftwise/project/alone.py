"""A project's test run by itself, as `liftwise run` does. It keeps to the project's rules."""

import os
from pathlib import Path
from typing import Any

from liftwise.errors import InputError
from liftwise.specs.base import Spec
from liftwise.specs.plans import plan_to_run
from liftwise.specs.project import TESTS, is_project, read_project, read_test


def spec_to_run(path: str | os.PathLike[str], data: Any = None, db: str | None = None) -> Spec:
    """The spec in any plan file. One that is a project's test inherits from the project."""
    folder = Path(path).absolute().parent.resolve()
    if not (folder.name == TESTS and is_project(folder.parent)):
        return plan_to_run(path, data, db)

    from liftwise.io.history import History
    from liftwise.io.session import Session
    from liftwise.project.logs import Logs
    from liftwise.project.plans import whole_plan
    from liftwise.project.standing import standing_of

    project = read_project(folder.parent)
    with Session() as session:
        plan = whole_plan(project, read_test(Path(path)), session, db)
        if data is not None:
            return type(plan.spec).build(vars(plan.spec) | {"data": data})
        standing = standing_of(plan, Logs(session, project, [plan], None, is_cached=False))
    is_growing = not plan.until and History(project.folder, plan.name).is_withheld
    if standing.is_blind or is_growing:
        raise InputError(
            f"{TESTS}/{Path(path).name} is still running. {standing.why_blind} "
            "For its checks and progress, run: liftwise update"
        )
    return standing.spec
