"""A spec written back out: as the command that repeats it, and as a fingerprint."""

import hashlib
import json
import re
import shlex
from typing import Any

from liftwise.specs.base import DataSpec, Spec
from liftwise.specs.options import Data, Flag, Object
from liftwise.version import __version__

_SECRET_SETTING = r"[\w-]*(password|token|secret|key|authorization)="
_PUBLIC_SETTING = re.compile(
    r"(host|hostaddr|port|dbname|user|service|options|application_name|connect_timeout"
    r"|target_session_attrs|channel_binding|ssl(mode|cert|key|rootcert)|use_ssl|user_id)="
)


def without_password(url: str) -> str:
    """A database URL that is safe to print or save."""
    scheme, _, rest = url.partition("://")
    if not rest or not re.fullmatch(r"[a-zA-Z][\w+]*", scheme):
        return "URL"
    opening, joint = (";", ";") if scheme == "sc" else ("?", "&")
    # A password may hold any character, so the settings start only at a name that is known.
    start = re.search(rf"[?&;]({_PUBLIC_SETTING.pattern}|{_SECRET_SETTING})", rest, re.IGNORECASE)
    place, settings = (rest[: start.start()], rest[start.start() + 1 :]) if start else (rest, "")
    login, at, host = place.rpartition("@")
    kept = [each for each in settings.split(joint) if _PUBLIC_SETTING.match(each)]
    shown = login.split(":")[0] + at + host.split(opening)[0]
    return f"{scheme}://{shown}{opening if kept else ''}{joint.join(kept)}"


def written_options(spec: Spec) -> dict[str, Any]:
    """The options that were set, as they may be shown or saved."""
    return {
        name: without_password(value) if name == "db" else value for name, _, value in spec.chosen()
    }


def command(spec: Spec) -> str:
    """The command that repeats the analysis. A table that was in memory stands as FILE."""
    arguments, flags = [], []
    declared = spec.options()
    for name, value in written_options(spec).items():
        kind = declared[name].kind
        if declared[name].positional:
            arguments += kind.words(value)
        elif isinstance(kind, Flag):
            flags.append(spec.flag(name) if value else "--no-" + spec.flag(name)[2:])
        elif not isinstance(kind, Object):
            flags += [each for word in kind.words(value) for each in (spec.flag(name), word)]
    return shlex.join(["liftwise", spec.verb, *arguments, *flags])


def provenance(spec: Spec) -> str:
    """What, with the data, fixes every number in a readout."""
    seed = f", seed {spec.seed}" if isinstance(spec, DataSpec) else ""
    return f"liftwise {__version__}, plan {fingerprint(spec)}{seed}"


def fingerprint(spec: Spec) -> str:
    """A short hash of the analysis as it was specified, whatever files or server held the data."""
    declared = spec.options()
    choices = {
        name: repr(value) if isinstance(declared[name].kind, Object) else value
        for name, _, value in spec.chosen()
        if name != "db" and not isinstance(declared[name].kind, Data)
    }
    text = json.dumps([spec.verb, choices], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
