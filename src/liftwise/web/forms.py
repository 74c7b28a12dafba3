"""A spec's declared options as the fields of a form, and a filled form as a spec."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from liftwise.errors import InputError
from liftwise.specs.base import Spec
from liftwise.specs.calc import CountPair
from liftwise.specs.options import Choice, Data, Flag, NamedData, Object, Option
from liftwise.specs.spelling import MENTION
from liftwise.web import words

#: What a form sends, and an address holds: the words given for each option.
Values = Mapping[str, Sequence[str]]
#: For an option, what the data offer to choose from; None if it can only be typed.
Choices = Callable[[str, Option], Sequence[str] | None]
Widget = Literal["flag", "counts", "select", "checks", "lines", "text"]

#: Added to an option's name for its box of typed values, one on each line.
TYPED = ".typed"
_PLACE = re.compile("FILE|FOLDER|PATH|URL")
#: The kinds of value that may also be typed, since the first rows cannot show them all.
_OPEN_ENDED = re.compile("SQL|ARM|UNIT|NAME|TIME")


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    help: str
    widget: Widget
    values: Sequence[str]
    typed: str
    choices: Sequence[str]
    #: Whether values beyond the choices may be typed.
    is_open: bool
    is_repeated: bool
    #: What holds if it is left empty.
    default: str
    #: The form of a value, such as METRIC=LOSS.
    shape: str
    is_required: bool
    error: str

    @property
    def is_set(self) -> bool:
        unset = ("", self.default or ("false" if self.widget == "flag" else ""))
        return bool(self.typed.strip()) or any(value not in unset for value in self.values)


@dataclass(frozen=True)
class Refusal:
    text: str
    #: The option that it concerns, if any.
    option: str | None


def offered(spec: type[Spec]) -> list[str]:
    """Every option but those that hold a Python object, or could name a place to read or write."""
    return [
        name
        for name, declared in spec.options().items()
        if not isinstance(declared.kind, Object)
        and (_is_table(declared) or not _PLACE.search(declared.kind.metavar))
    ]


def _is_table(declared: Option) -> bool:
    """Tables are only ever looked up among the files that were given."""
    return isinstance(declared.kind, Data) and declared.kind.metavar.endswith("FILE")


def field_for(
    spec: type[Spec], name: str, values: Values, choices: Choices, refusal: Refusal | None
) -> Field:
    declared, default = spec.options()[name], getattr(spec, name)
    kind = declared.kind
    listed = kind.choices if isinstance(kind, Choice) else choices(name, declared)
    # Only a factorial test has several of these, so they start as a single box.
    is_single = name in ("arm", "control") and len(given(values, "arm")) < 2
    widget = _widget(declared, listed, kind.repeated and not is_single)
    own = list(values.get(name, ()))
    if widget == "flag":
        own = own[-1:] or [str(default is True).lower()]
    elif widget == "counts":
        size = 4 if kind.repeated else 2
        own = [*own, *[""] * size][:size]
    else:
        own = list(filter(None, own))
    typed = "\n".join(values.get(name + TYPED, ()))
    return Field(
        name,
        words.label(spec, name),
        words.help_for(spec, name),
        widget,
        own,
        "\n".join(filter(None, [*own, typed])) if widget == "lines" else typed,
        listed or (),
        is_open=_is_open(declared),
        is_repeated=kind.repeated,
        default="" if default in (None, ()) else ", ".join(_words(declared, kind.read(default))),
        shape=kind.metavar,
        is_required=declared.required or name == "data",
        error=refusal.text if refusal and refusal.option == name else "",
    )


def _widget(declared: Option, choices: Sequence[str] | None, is_list: bool) -> Widget:
    kind = declared.kind
    if isinstance(kind, Flag) or (kind.metavar.endswith("|true") and choices is None):
        return "flag"
    if isinstance(kind, CountPair):
        return "counts"
    if is_list:
        return "lines" if choices is None else "checks"
    return "text" if choices is None or _is_open(declared) else "select"


def _is_open(declared: Option) -> bool:
    kind = declared.kind
    return not isinstance(kind, Choice | Data) and bool(_OPEN_ENDED.search(kind.metavar))


def given(values: Values, name: str) -> list[str]:
    lines = [line.strip() for text in values.get(name + TYPED, ()) for line in text.splitlines()]
    return [word for word in [*values.get(name, ()), *lines] if word.strip()]


def spec_from(
    spec: type[Spec], names: Sequence[str], values: Values, files: Collection[str] = ()
) -> Spec:
    """Only the named options are read, whatever else the request holds."""
    options: dict[str, Any] = {}
    for name in names:
        kind, chosen = spec.options()[name].kind, given(values, name)
        if not chosen:
            continue
        if isinstance(kind, CountPair):
            chosen = _pairs(name, values.get(name, ()))
        if isinstance(kind, NamedData):
            options[name] = _named(chosen, files)
        elif isinstance(kind, Flag):
            options[name] = chosen[-1] == "true"
        else:
            options[name] = chosen if kind.repeated else chosen[-1].strip()
    return spec.build(options)


def _pairs(name: str, boxes: Sequence[str]) -> list[str]:
    if len(boxes) % 2 or not all(map(str.strip, boxes)):
        raise InputError(f"`{name}` needs a number in each of its boxes.")
    return [f"{top}/{bottom}" for top, bottom in zip(boxes[::2], boxes[1::2], strict=True)]


def _named(chosen: Sequence[str], files: Collection[str]) -> Any:
    """Several tables are named after their files, so that a formula can say which it means."""
    if len(chosen) == 1 and chosen[0] in files:
        return {"1": chosen[0]}
    stems = [re.sub(r"\W+", "_", name.partition(".")[0]) or "table" for name in chosen]
    return [
        f"{stem}={name}" if name in files else name
        for stem, name in zip(stems, chosen, strict=True)
    ]


def values_of(spec: Spec) -> dict[str, list[str]]:
    """The form that gives this spec."""
    return {name: _words(declared, value) for name, declared, value in spec.chosen()}


def _words(declared: Option, value: Any) -> list[str]:
    if isinstance(declared.kind, Flag):
        return [str(value).lower()]
    spelled = declared.kind.words(value)
    if isinstance(declared.kind, CountPair):
        return [count for pair in spelled for count in pair.split("/")]
    return [word.replace("\n", " ") for word in spelled]


def located(message: str, spec: type[Spec], in_sight: Sequence[str], values: Values) -> Refusal:
    """A message concerns the first option that it names, or else the one whose value it quotes."""
    names = offered(spec)
    mentioned = [name for name, _ in MENTION.findall(message) if name in names]
    mentioned.sort(key=lambda name: not (name in in_sight or given(values, name)))
    chosen = [(name, word) for name in names for word in given(values, name)]
    quoted = [name for name, word in chosen if f'"{word}"' in message]
    files = [
        name
        for name, word in chosen
        if isinstance(spec.options()[name].kind, Data) and word in message
    ]
    return Refusal(words.respelled(message, spec), next(iter([*mentioned, *quoted, *files]), None))
