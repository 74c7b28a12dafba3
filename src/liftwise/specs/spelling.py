"""A spec written back out: as a command, as a fingerprint, and in the words of a message."""

import ast
import copy
import hashlib
import json
import re
import shlex
from contextlib import suppress
from typing import Any, Literal, TypeVar

from liftwise.specs.base import DataSpec, Spec
from liftwise.specs.did import FIRST_DEFAULTS
from liftwise.specs.options import Data, Flag, Kind, Object, Omitted

S = TypeVar("S", bound=Spec)
Caller = Literal["python", "command", "plan"]
_TOML = (", ", " = ")  # JSON with these separators is a TOML value

#: An option in a message: `name`, or `name=value` with the value as Python writes it.
MENTION = re.compile(r"""`(\w+)(?:=((?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^`'"])+))?`""")

_SECRET_SETTING = r"[\w-]*(password|token|secret|key|authorization)="
_PUBLIC_SETTING = re.compile(
    r"(host|hostaddr|port|dbname|user|service|options|application_name|connect_timeout"
    r"|target_session_attrs|channel_binding|ssl(mode|cert|key|rootcert)|use_ssl|secure|user_id)="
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
    kept = [setting for setting in settings.split(joint) if _PUBLIC_SETTING.match(setting)]
    shown = login.split(":")[0] + at + host.split(opening)[0]
    return f"{scheme}://{shown}{opening if kept else ''}{joint.join(kept)}"


def detached(spec: S) -> S:
    """The spec as a result keeps it: it names its data, and holds no table, model or password."""

    def omitted(value: Any, kind: Kind) -> str | Omitted:
        if isinstance(kind, Object):
            return Omitted(repr(value))
        return value if isinstance(value, str) else Omitted(type(value).__name__)

    kept = copy.copy(spec)
    vars(kept).update(written_options(spec) | spec.map_objects(vars(spec), omitted))
    return kept


def respelled(message: str, spec_type: type[Spec], caller: Caller) -> str:
    """`cap=0.99` is --cap 0.99 on the command line, and `cap = 0.99` in a plan file."""

    def respell(mention: re.Match[str]) -> str:
        name, literal = mention.groups()
        declared = spec_type.options().get(name)
        # A user's own text may look like a mention without being one.
        with suppress(SyntaxError, TypeError, ValueError):
            value = literal and ast.literal_eval(literal)
            if caller == "plan" and literal:
                return f"`{name} = {json.dumps(value, ensure_ascii=False, separators=_TOML)}`"
            if caller == "command" and declared and not declared.positional:
                words = _flags(spec_type, name, declared.kind.read(value)) if literal else None
                return shlex.join(words or [spec_type.flag(name)])
        return mention[0]

    return MENTION.sub(respell, message)


def _flags(spec_type: type[Spec], name: str, value: Any) -> list[str]:
    flag, kind = spec_type.flag(name), spec_type.options()[name].kind
    if isinstance(kind, Flag):
        return [flag if value else f"--no-{flag[2:]}"]
    return (
        []
        if isinstance(kind, Object)
        else [part for word in kind.words(value) for part in (flag, word)]
    )


def written_options(spec: Spec) -> dict[str, Any]:
    """The options that were set, as they may be shown or saved."""
    return {
        name: without_password(value) if name == "db" else value for name, _, value in spec.chosen()
    }


def controls_of(spec: Spec) -> dict[str, str]:
    """A panel's `controls`, even at the default: plans pin it, since that default has changed."""
    is_panel = spec.verb == "did" or getattr(spec, "is_panel", False)
    return {"controls": vars(spec)["controls"]} if is_panel else {}


def command(spec: Spec) -> str:
    """The command that repeats the analysis. A table that was in memory stands as FILE."""
    arguments, flags = [], []
    declared = spec.options()
    for name, value in written_options(spec).items():
        if declared[name].positional:
            arguments += declared[name].kind.words(value)
        else:
            flags += _flags(type(spec), name, value)
    return shlex.join(["liftwise", spec.verb, *arguments, *flags])


def provenance(spec: Spec, version: str) -> str:
    """What, with the data, fixes every number in a readout."""
    seed = f", seed {spec.seed}" if isinstance(spec, DataSpec) else ""
    return f"liftwise {version}, plan {fingerprint(spec)}{seed}"


def fingerprint(spec: Spec) -> str:
    """A short hash of the analysis as it was specified, whatever files or server held the data."""
    declared = spec.options()
    choices = {
        name: repr(value) if isinstance(declared[name].kind, Object) else value
        for name, _, value in spec.chosen()
        if name != "db" and not isinstance(declared[name].kind, Data)
    }
    choices |= controls_of(spec)
    if choices.get("controls") != "auto":  # a plan of format 1 keeps the hash that was noted
        choices = dict(choice for choice in choices.items() if choice not in FIRST_DEFAULTS)
    text = json.dumps([spec.verb, choices], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]
