"""An uploaded plan file. It fills in the form, and can name nothing that the form cannot."""

from pathlib import Path
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs import VERBS, spec_type
from liftwise.specs.base import Spec
from liftwise.specs.plans import read_toml, spec_in
from liftwise.web.batches import plain_name
from liftwise.web.forms import offered


def uploaded_plan(name: str, path: Path) -> Spec:
    """Its files are known by their names alone, to be found among the uploads."""
    try:
        content = read_toml(path)
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from None
    if (verb := wording.folded(str(content.get("verb")))) in VERBS:
        spec = spec_type(verb)
        for option in sorted(set(content) & set(spec.options()) - set(offered(spec))):
            raise InputError(
                f"{name} sets {option}, but this page reads only the files that it is given. "
                "Run that plan with liftwise run."
            )
        try:
            content |= spec.map_objects(content, _by_name)
        except ValueError as wanted:
            raise InputError(f"In {name}: its files must be {wanted}.") from None
    if "data" not in content and verb not in ("calc", "plan"):
        content["data"] = "data"  # the form asks which file it is
    return spec_in(content, name.removeprefix("./"))


def _by_name(table: Any, _: object) -> str:
    return plain_name(str(table))
